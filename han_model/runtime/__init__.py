"""What the code runs on: devices, threads and the compiler."""
