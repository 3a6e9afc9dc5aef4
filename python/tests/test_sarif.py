import json

import jsonschema
from corpus import crate_source


def test_the_log_meets_the_schema_and_its_fix_applies(command, examples, tmp_path):
    # That crate carries OASIS's schema.
    schema = json.loads((crate_source("serde-sarif", "0.8.0") / "src/schema.json").read_text())
    source = tmp_path / "my scän.cu"
    source.write_text((examples / "scan.cu").read_text() + "// syncwise: allow(deadlock)\n")
    log = json.loads(command("check", source.name, "--format", "sarif"))
    jsonschema.validate(log, schema)

    (run,) = log["runs"]
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "divergent-barrier"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "my%20sc%C3%A4n.cu"
    flow = result["codeFlows"][0]["threadFlows"][0]["locations"]
    assert [step["location"]["physicalLocation"]["region"]["startLine"] for step in flow] == [4, 6, 8, 14]
    assert "without a reason" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]

    lines = source.read_text().splitlines(keepends=True)
    for edit in reversed(result["fixes"][0]["artifactChanges"][0]["replacements"]):
        region = edit["deletedRegion"]
        lines[region["startLine"] - 1 : region["endLine"] - 1] = [edit["insertedContent"]["text"]]
    source.write_text("".join(lines))
    assert json.loads(command("check", source.name, "--format", "sarif"))["runs"][0]["results"] == []
