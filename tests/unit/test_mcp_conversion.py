"""Schemas, results, catalogs and forms, without a server."""

import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool
from mcp.types import CallToolResult, TextContent, Tool, ToolExecution

from agents.core.errors import UserFacingError
from agents.services.forms import parse_form
from agents.tools.mcp import McpServerConfig
from agents.tools.mcp.catalog import CatalogBuilder, ServerListing
from agents.tools.mcp.schemas import UnsupportedSchemaError, adapt_schema
from agents.tools.mcp.tool_adapter import build_langchain_tool
from agents.tools.mcp.tool_search import find_tools

STRING = {"type": "string"}


def build_object(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


async def echo_arguments(*arguments):
    return CallToolResult(content=[], structured_content=arguments[-1])


def build_catalog(tools, reserved_names=(), **options):
    builder = CatalogBuilder(
        server_name="web",
        config=McpServerConfig("http", **options),
        all_server_names=["web"],
        reserved_names=reserved_names,
        call_tool=echo_arguments,
    )
    return builder.build_catalog(ServerListing({tool.name: tool for tool in tools}, "", False))


def define_tools(*names):
    return [Tool(name=name, input_schema={}) for name in names]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"properties": None}, build_object()),
        (build_object(a={"type": "array"}), build_object(a={"type": "array", "items": {}})),
        (
            {"anyOf": [build_object("ab", a=STRING, b=STRING), build_object("a", a={"type": "null"})]},
            build_object("a", a={"anyOf": [STRING, {"type": "null"}]}, b=STRING),
        ),
        (
            {"allOf": [build_object("a", a=STRING), build_object("b", b=STRING)]},
            build_object("ab", a=STRING, b=STRING),
        ),
        ({"$ref": "#/$defs/N", "$defs": {"N": build_object(a={"$ref": "#/$defs/N"})}}, build_object(a={})),
        (build_object(a={"$ref": "#/missing"}, b={"$ref": "other.json"}), build_object(a={}, b={})),
        (
            build_object(a={"minimum": 0, "exclusiveMinimum": True, "required": True}),
            build_object(a={"exclusiveMinimum": 0}),
        ),
        (build_object(items=STRING, definitions=STRING), build_object(items=STRING, definitions=STRING)),
    ],
)
def test_schema_is_adapted_to_what_providers_accept(schema, expected):
    tool = build_langchain_tool("a", Tool(name="a", input_schema=schema), echo_arguments)
    assert convert_to_openai_tool(tool)["function"]["parameters"] == expected


def test_exponential_references_are_refused():
    definitions = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(50)}
    with pytest.raises(UnsupportedSchemaError, match="subschemas"):
        adapt_schema({"$ref": "#/$defs/0", "$defs": definitions})


async def test_renamed_argument_reaches_the_server_under_its_own_name():
    schema = build_object(["$top"], **{"$top": STRING, "_top": STRING})
    tool = build_langchain_tool("a", Tool(name="a", input_schema=schema), echo_arguments)
    assert tool.args_schema == build_object(["_top2"], _top2=STRING, _top=STRING)
    assert await tool.ainvoke({"_top2": "x", "_top": "y"}) == '{"$top": "x", "_top": "y"}'


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        (["Found 1 row."], {"rows": [7]}, 'Found 1 row.\n{"rows": [7]}'),
        (['{\n "rows": [7]}'], {"rows": [7]}, '{\n "rows": [7]}'),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        ([], {"result": []}, '{"result": []}'),
    ],
)
async def test_text_and_structured_content_both_reach_the_model_once(texts, data, expected):
    async def return_result(_):
        return CallToolResult(content=[TextContent(text=text) for text in texts], structured_content=data)

    assert await build_langchain_tool("a", *define_tools("a"), return_result).ainvoke({}) == expected


def test_filters_narrow_a_server_and_a_pattern_that_matches_nothing_is_reported():
    tools = define_tools("get_user", "get_secret", "delete")
    catalog = build_catalog(tools, include_tools=("get_*",), exclude_tools=("get_secret", "delte"))
    assert list(catalog.tools) == ["web_get_user"]
    assert catalog.warnings == ("excludeTools has 'delte', which matches no tool. Did you mean 'delete'?",)
    assert build_catalog(tools, include_tools=()).tools == {}


def test_each_omitted_or_renamed_tool_is_reported():
    tools = [
        Tool(name="invalid", input_schema=build_object(a={"type": "text"})),
        Tool(name="long", input_schema={}, execution=ToolExecution(task_support="required")),
        *define_tools("search"),
    ]
    catalog = build_catalog(tools, reserved_names=["web_search"])
    [name] = catalog.tools
    assert catalog.warnings == (
        "'invalid' is left out: its input schema is invalid at properties.a.type.",
        "'long' is left out: it needs MCP tasks, which are not supported.",
        f"'search' is named {name}, because web_search is taken.",
    )


@pytest.mark.parametrize(
    ("query", "expected_names"),
    [("Create issues", ["web_createIssue"]), ("web_list_users", ["web_list_users"]), ("invoice", [])],
)
def test_search_puts_the_best_match_first(query, expected_names):
    catalog = build_catalog(define_tools("create_user", "createIssue", "list_issues", "list_users"))
    assert [tool.name for tool in find_tools([*catalog.tools.values()], query)[:1]] == expected_names


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        ({"type": "boolean"}, " No. ", False),
        ({"type": "number", "maximum": 3}, "2.5", 2.5),
        ({"enum": ["p1"], "enumNames": ["Top Priority"]}, "top  priority", "p1"),
        ({"type": "array", "items": {"enum": ["a", "b"]}}, "B; a,\r\nb", ["b", "a"]),
        ({"format": "date-time"}, "2027-01-31 09:00Z", "2027-01-31T09:00:00+00:00"),
        (STRING, "007", "007"),
    ],
)
def test_form_text_is_converted_to_its_field_type(field, text, expected):
    assert parse_form(build_object(a=field, b=STRING), {"a": text, "b": " "}) == {"a": expected}


@pytest.mark.parametrize(
    ("field", "text", "expected_message"),
    [
        ({"type": "boolean"}, "maybe", "yes or no"),
        ({"type": "number"}, "nan", "a number"),
        ({"type": "integer", "minimum": 1}, "0", "1 or more"),
        ({"enum": ["a", "b"]}, "c", "one of: a, b"),
        ({"type": "array", "items": {"enum": ["a", "b"]}, "maxItems": 1}, "a, b", "at most 1"),
        ({"format": "email"}, "ann", "email address"),
        ({"format": "date-time"}, "2027-01-31 09:00", "offset"),
    ],
)
def test_invalid_form_text_is_explained(field, text, expected_message):
    with pytest.raises(UserFacingError, match=expected_message):
        parse_form(build_object(a=field), {"a": text})
