"""From UTF-8 bytes to ragged word ids."""
