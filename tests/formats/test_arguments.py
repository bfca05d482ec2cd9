import pytest

from han_model.errors import UsageError
from pipeline.cli import arguments


def parsed(line):
    parser = arguments.Parser()
    arguments.add_model_arguments(parser)
    arguments.add_input_arguments(parser, required=False)
    arguments.add_label_argument(parser)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("texts", nargs="*")
    return parser.parse_args(arguments.with_underscores(f"--model m {line}".split()))


@pytest.mark.parametrize(
    ("line", "flag"),
    [("--model=n", "model"), ("--id-field a --id_field b", "id_field"), ("--json --json", "json")],
)
def test_a_flag_that_does_not_repeat_refuses_to(line, flag):
    with pytest.raises(UsageError, match=f"--{flag} is given 2 times"):
        parsed(line)


def test_flags_that_repeat():
    call = parsed("--input a --input b --label_field x --label_field y --columns x,text -- --model")
    assert (call.input, call.label_fields, call.texts) == (["a", "b"], ["x", "y"], ["--model"])
    assert arguments.read_options(call) == {"columns": ("x", "text")}
