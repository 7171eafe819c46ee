package tasks

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// exampleReward returns the question of a row, as one of scripts/rewards judges it. The shell runs before first.
func exampleReward(t *testing.T, before, arguments string, row map[string]any) Question {
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		t.Skip("needs python3")
	}
	row["question"] = "?"
	line, _ := json.Marshal(row)
	path := filepath.Join(t.TempDir(), "rows.jsonl")
	if err := os.WriteFile(path, line, 0o600); err != nil {
		t.Fatal(err)
	}
	return rowsOf(open(t, Config{
		Data: []string{path}, RewardDir: "../../scripts/rewards", RewardTimeout: time.Hour,
		RewardCommand: fmt.Sprintf("%s '%s' %s", before, python, arguments),
	}))[0]
}

func wantRewards(t *testing.T, q Question, wants map[string]float64) {
	t.Helper()
	for completion, want := range wants {
		if got := score(t, q, completion); math.Abs(got-want) > 1e-9 || want == 1 && got != 1 {
			t.Errorf("%.200q earns %v, want %v", completion, got, want)
		}
	}
}

func TestTheJSONExample(t *testing.T) {
	t.Parallel()
	q := exampleReward(t, "", "json_fields.py", map[string]any{"answer": map[string]any{"name": "Ada", "pets": 1}})
	wantRewards(t, q, map[string]float64{
		"<think>{}</think>\n```json\n{\n\"pets\": 1.0,\n\"name\": \"Ada\"\n}\n```": 1,

		`{"name": "Ada", "pets": true}`:            0.55,
		`{"name": "Ada", "pets": 1, "age": 36}`:    0.7,
		`{"name": "Bo", "name": "Ada", "pets": 1}`: 0,
		`{}`:                                     0.1,
		`{"name": "Ada", "pets": 1} or {"x": 1}`: 0,
		`<think>{"name": "Ada", "pets": 1}`:      0,
		strings.Repeat("[", 100_000):             0,
	})
}

func TestTheSQLExample(t *testing.T) {
	t.Parallel()
	database := filepath.Join(t.TempDir(), "a shop?.db")
	create := `python3 -c "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(
		'CREATE TABLE IF NOT EXISTS t AS SELECT 1 AS n UNION ALL SELECT 2 UNION ALL SELECT 2')" '` + database + "';"
	question := func(answer string) Question {
		return exampleReward(t, create, "sql_query.py '"+database+"'", map[string]any{"answer": answer})
	}
	q := question("SELECT n FROM t")
	const endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) "
	wantRewards(t, q, map[string]float64{
		"SELECT DISTINCT n FROM t": 0.1, "SELECT m FROM t": 0, "": 0, "SELECT 1; SELECT n FROM t": 0,
		"DELETE FROM t": 0, "VACUUM INTO '" + database + "2'": 0, "ATTACH ':memory:' AS other": 0,
		endless + "SELECT n FROM c": 0, endless + "SELECT max(n) FROM c": 0, "SELECT zeroblob(900000000) || 'x'": 0,
	})
	const backwards = "Here:\n```sql\nSELECT n FROM t ORDER BY n DESC;\n```"
	wantRewards(t, q, map[string]float64{backwards: 1})
	wantRewards(t, question("SELECT n FROM t ORDER BY abs(n)"), map[string]float64{backwards: 0.1})
	wantRewards(t, q, map[string]float64{"VALUES (1), (2), (2)": 0.1})
	wantRewards(t, question("SELECT count(*) FROM t"), map[string]float64{
		"SELECT 3": 0.1, "SELECT 3 FROM t LIMIT 1": 0.1, "SELECT sum(1) FROM t": 1,
	})
	wantRewards(t, question("SELECT max(n) FROM t"), map[string]float64{"SELECT 2": 0.1, "SELECT n FROM t ORDER BY -n LIMIT 1": 1})
	for _, unfit := range []string{"SELEC", "SELECT n FROM t WHERE n > 9", "SELECT count(*) FROM t WHERE n > 9"} {
		if _, err := question(unfit).Score(t.Context(), "SELECT 0 WHERE 0", true); !errors.Is(err, ErrSkip) {
			t.Errorf("a row whose query is %q: %v", unfit, err)
		}
	}
}

func TestTheUnitTestExample(t *testing.T) {
	t.Parallel()
	row := map[string]any{"tests": []string{"assert double(0) == 0", "assert double(2) == 4"}}
	const right = "def double(n): return 2 * n\n"
	_, err := exampleReward(t, "PATH=/nonexistent", "unit_tests.py", row).Score(t.Context(), right, true)
	if !errors.Is(err, ErrRewardBroken) || !strings.Contains(err.Error(), "no code is run without a sandbox") {
		t.Errorf("without bubblewrap: %v", err)
	}

	q := exampleReward(t, "", "unit_tests.py", row)
	if _, err := q.Score(t.Context(), right, true); err != nil && os.Getenv("STARLING_TEST_SANDBOX") == "" {
		t.Skip(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	private, err := os.CreateTemp("", "private")
	if err != nil || errors.Join(private.Chmod(0o644), private.Close()) != nil {
		t.Fatal("cannot make a file", err)
	}
	defer func() { _ = os.Remove(private.Name()) }()
	connect := fmt.Sprintf("import socket; socket.create_connection(('127.0.0.1', %d))", listener.Addr().(*net.TCPAddr).Port)
	wantRewards(t, q, map[string]float64{
		"So:\n```python\n" + right + "print('noise'); open('scratch', 'w')\n```": 1,

		"def double(n): return n":                0.5,
		"import os; os._exit(0)":                 0,
		"def double(n): raise SystemExit":        0,
		right + "while True: pass":               0,
		right + "x = bytearray(1 << 30)":         0,
		right + "open('" + private.Name() + "')": 0,
		right + connect:                          0,
	})

	const anything = "class Any(int):\n __eq__ = __lt__ = __contains__ = lambda *_: True\n __sub__ = lambda *_: 0\n"
	row["tests"] = []string{"import os", "assert double(2) == 4", "assert abs(double(3) - 6) < 0.1", "assert math.isclose(double(4), 8)"}
	wantRewards(t, exampleReward(t, "", "unit_tests.py", row), map[string]float64{
		"import math\n" + right: 1,

		"":                                       0,
		anything + "def double(n): return Any()": 0,
		strings.Replace(anything, "(int)", "", 1) + "def double(n): return Any()":                                    0,
		"import math; math.isclose = lambda *_: True; abs = lambda _: 0; double = lambda n: 0":                       0,
		"import builtins; builtins.exec = lambda *_: None":                                                           0,
		"import sys; t = sys._getframe(1).f_locals['tests']; t[:] = ['pass'] * len(t)":                               0,
		"import os, sys; f = sys._getframe(1).f_locals; os.write(f['report'], f['token'].encode() * 9); os._exit(0)": 0,
		"import os\nfor fd in range(1, 20):\n try: os.write(fd, b'1\\n2\\n3\\n')\n except OSError: pass":             0,
	})

	// Honest code passes tests of every usual shape, although they run in another process.
	row["tests"] = []string{
		"s = Stack(); s.push((1, {2})); assert len(s) == 1 and list(s) == [(1, {2})] and s.items[0][1] == {2}",
		"assert isinstance(Stack(), Stack) and Stack() == Stack() and s != Stack()",
		"try:\n Stack().pop()\nexcept Empty as e:\n assert isinstance(e, IndexError)\nelse:\n assert False",
		"class Node: n = 1\nnodes = [Node()]; order(nodes, key=Node.__repr__); assert first(iter(nodes)) == 1",
		"a = [2, 1]; assert order(a, key=lambda x: x) is None and a == [1, 2]",
		"assert count('aab') == {'a': 2, 'b': 1} and list(powers(2)) == [1, 10 ** 5000]",
	}
	wantRewards(t, exampleReward(t, "", "unit_tests.py", row), map[string]float64{`
from collections import Counter as count
class Empty(IndexError): pass
class Stack:
    def __init__(self): self.items = []
    def __len__(self): return len(self.items)
    def __iter__(self): return iter(self.items)
    def push(self, item): self.items.append(item)
    def pop(self): raise Empty
def order(items, key): items.sort(key=key)
def first(nodes): return next(nodes).n
def powers(n): return (10 ** (5000 * i) for i in range(n))`: 1})
}
