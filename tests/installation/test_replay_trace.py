import os
import subprocess
import sys

import pytest

from benchmarks.replay_trace import read_trace

TRACE = "TIMESTAMP,ContextTokens,GeneratedTokens\nt,400,10\nt,300,20\nt,300,30\nt,5,5\n"


def test_a_trace_gives_its_three_answers(cluster, cluster_keys, tmp_path):
    (tmp_path / "trace.csv").write_text(TRACE)
    environment = os.environ | {"RUNCAP_URL": cluster.servers[0].url, "RUNCAP_KEY": next(cluster_keys)}
    command = [sys.executable, "-m", "benchmarks.replay_trace", tmp_path / "trace.csv", "--maximum", "1000"]
    assert subprocess.run(command, env=environment, capture_output=True, text=True).stdout.splitlines() == [
        "4 calls: 1,005 tokens in, 65 out",
        "With room for all: never stopped; used is 1,070",
        "Maximum 1,000, reporting after each call: told to stop at call 3; used is 1,060",
        "Maximum 1,000, reserving each call first: told to stop at call 3; used is 730",
    ]


def test_a_trace_saved_by_a_spreadsheet_reads_the_same(tmp_path):
    (tmp_path / "trace.csv").write_bytes(b"\xef\xbb\xbfgeneratedtokens, ContextTokens\r\n10, 400\r\n,\r\n\r\n")
    assert read_trace(tmp_path / "trace.csv") == [(400, 10)]


@pytest.mark.parametrize("row", ["t,1.400,10", "t,1,400,10", "t,,10"])
def test_a_doubtful_row_is_refused_by_its_line(tmp_path, row):
    (tmp_path / "trace.csv").write_text(f"{TRACE}{row}\n")
    with pytest.raises(ValueError, match="line 6"):
        read_trace(tmp_path / "trace.csv")
