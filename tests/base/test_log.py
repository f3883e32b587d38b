import json
import re
import subprocess
import sys


def run(code):
    script = f"import sys\nfrom wardn.base import log\n{code}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)


def test_a_line_for_people_is_its_sentence_without_control_characters():
    said = run(r"log.info('100% done', part=1); log.warning('a\x1b[2Jb')").stderr.splitlines()
    assert said[0] == "wardn: 100% done"
    assert re.fullmatch(r"wardn: warning: a[ -~]+\[2Jb", said[1])


def test_a_line_for_machines_has_its_level_time_and_fields():
    entry = json.loads(run("log.start(as_json=True); log.warning('late', server='kv')").stderr)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", entry.pop("timestamp"))
    assert entry == {"event": "late", "level": "warning", "server": "kv"}


def test_structlog_loads_only_when_needed_and_start_leaves_rich_out_but_importable():
    loaded = "print(sorted({'structlog', 'rich'} & set(sys.modules)))"
    assert run(f"{loaded}; log.start(); {loaded}; import rich.console").stdout == "[]\n['structlog']\n"


def test_a_programs_own_structlog_is_neither_used_nor_changed():
    done = run(
        "import structlog; structlog.configure([structlog.processors.KeyValueRenderer()])\n"
        "log.info('ours'); structlog.get_logger().info('theirs')"
    )
    assert (done.stdout, done.stderr) == ("event='theirs'\n", "wardn: ours\n")
