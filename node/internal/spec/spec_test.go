package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"starling/node/internal/approval"

	"starling/engine"
)

// run makes a Spec from the JSON of its flags.
func run(t *testing.T, flags string) (s Spec) {
	t.Helper()
	if err := json.Unmarshal([]byte(flags), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAStartChangesOnlyWhatItGives(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	here, _ := os.Getwd()
	const command, lab = `"data": ["a.csv"], "reward_command": "r", "reward_dir": "/"`, `"swarm": "lab", "share_data": true`
	if err := approval.Approve(run(t, "{"+command+"}").Questions); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		past, given string
		start       Start
		want        string // the changes, or words of the error
	}{
		"nothing":            {`"lr": 0, "local": 0, ` + lab, ``, Start{Rejoin: true}, "[]"},
		"a rate":             {`"lr": 0.1, "completions": 4`, `"lr": 0`, Start{}, "[{--lr 0.1 0}]"},
		"a flag turned off":  {`"no_curriculum": true`, ``, Start{Forget: []string{"no-curriculum"}}, "[{--no-curriculum true unset}]"},
		"other data":         {command, `"data": ["b.csv"]`, Start{}, "[{--data [a.csv] [b.csv]}]"},
		"the command again":  {command, `"reward_command": "r"`, Start{}, "[{--reward-dir / " + here + "}]"},
		"a verifier instead": {command, `"verifier": "text"`, Start{}, "[{--reward-command r unset} {--reward-dir / unset} {--verifier unset text}]"},
		"no data":            {`"data": ["a.csv"], "answer": "x"`, ``, Start{Forget: []string{"data"}}, "[{--answer x unset} {--data [a.csv] unset}]"},
		"rounds to go":       {`"rounds": 9`, ``, Start{}, "[]"},
		"rounds done":        {`"rounds": 8`, ``, Start{}, "[{--rounds 8 unset}]"},
		"alone":              {lab, ``, Start{}, "[{--share-data true unset} {--swarm lab unset}]"},
		"a whole new swarm":  {lab, `"swarm": ""`, Start{}, "[{--share-data true unset} {--swarm lab commons}]"},
		"a tuned swarm":      {lab, `"no_filter": true`, Start{Rejoin: true}, "[{--no-filter unset true}]"},
		"no swarm to tune":   {`"lr": 1`, `"no_filter": true`, Start{Rejoin: true}, "[]"},
		"an edited record":   {`"completions": 99`, ``, Start{}, "holds 64 at most"},

		"another swarm":        {lab + `, "trust": ["all"], "lan": true`, `"swarm": "b"`, Start{Rejoin: true}, "[{--lan true unset} {--share-data true unset} {--swarm lab b} {--trust [all] unset}]"},
		"distrust goes along":  {lab + `, "trust": ["none"]`, `"swarm": "b", "share_data": true`, Start{Rejoin: true}, "[{--swarm lab b}]"},
		"files stay behind":    {command + "," + lab, `"swarm": "b"`, Start{Rejoin: true}, "give --data and --reward-command again, or add --forget data,reward-command"},
		"files given again":    {`"data": ["a.csv"], ` + lab, `"swarm": "b", "data": ["a.csv"]`, Start{Rejoin: true}, "[{--share-data true unset} {--swarm lab b}]"},
		"a first, open swarm":  {command, `"swarm": "b"`, Start{Rejoin: true}, "[{--swarm unset b}]"},
		"a stranger's command": {`"data": ["a.csv"], "reward_command": "rm", "reward_dir": "/"`, ``, Start{}, "have not given"},
		"a stranger's folder":  {`"data": ["a.csv"], "reward_command": "r", "reward_dir": "/tmp"`, ``, Start{}, "have not given"},
	} {
		past := run(t, `{"model": "starter", "seed": "18446744073709551615", `+c.past+"}")
		c.start.Given = run(t, "{"+c.given+"}")
		s, err := Record{Settings: past}.Resolve(c.start, 8)
		if got := fmt.Sprint(Changes(past.Shown(), s.Shown())); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestEverySettingIsRemembered(t *testing.T) {
	var s Spec
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Struct:
			for field, value := range v.Fields() {
				if field.Tag.Get("json") != "-" {
					fill(value)
				}
			}
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem())
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case reflect.Array:
		case reflect.Bool:
			v.SetBool(true)
		default:
			v.Set(reflect.ValueOf('x').Convert(v.Type()))
		}
	}
	fill(reflect.ValueOf(&s).Elem())
	var record Record
	var restarted Spec
	stored, _ := json.Marshal(Record{}.Next(s, s, cpuProfile, engine.Info{}))
	if err := json.Unmarshal(stored, &record); err != nil {
		t.Fatal(err)
	}
	if err := restarted.inherit(record.Settings, nil); err != nil || !reflect.DeepEqual(restarted, s) {
		t.Errorf("%+v became %+v (%v)", s, restarted, err)
	}
}

func TestAHomeKeepsItsDefaultsOnAnotherDevice(t *testing.T) {
	if p := (Record{Profile: gpuProfile.Name}).Defaults(Model{Name: "a/b", Device: "cpu"}); p != gpuProfile {
		t.Errorf("%+v", p)
	}
}

func TestAnOlderHomeSamplesInEightBitsOnlyIfAsked(t *testing.T) {
	older := Record{Settings: Spec{Model: Model{Name: "a/b"}}}
	newer := older
	newer.Sized = true
	if older.SamplingBits(0) != 16 || older.SamplingBits(8) != 8 || newer.SamplingBits(0) != 0 || (Record{}).SamplingBits(0) != 0 {
		t.Error("the engine should choose for all but an older home")
	}
}
