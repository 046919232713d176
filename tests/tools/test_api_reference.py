import re

import pytest

from tools import api_reference

PUBLIC_OBJECTS = api_reference.load_public_objects()
FUNCTION_NAMES = [name for name, target in PUBLIC_OBJECTS.items() if target.is_function]


def test_reference_is_up_to_date():
    expected = api_reference.generate_reference()
    assert api_reference.OUTPUT_PATH.read_text() == expected, "run `python3 dev.py docs`"


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_public_functions_document_parameters_result_and_errors(name):
    function = PUBLIC_OBJECTS[name]
    docstring, return_type = function.docstring.value, str(function.returns)
    documented = set(re.findall(r"^    \**(\w+):", docstring, re.MULTILINE))
    assert {parameter.name for parameter in function.parameters} <= documented
    assert return_type == "None" or re.search("Returns:|Yields:", docstring)
    assert "Raises:" in docstring
    assert "Any" not in return_type
