package settings

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A field with no row would be neither a flag nor remembered, and a restart would silently drop it.
func TestEveryFieldHasARow(t *testing.T) {
	c := Config{Swarm: &Swarm{}}
	hasRow := map[any]bool{&c.Home: true, &c.Rejoin: true, &c.Key: true, &c.Generators: true, &c.Log: true, &c.Questions.Log: true}
	hasRow[&c.MaxDataMemory] = true // it follows from max-memory
	hasRow[&c.Worked] = true        // and this from supervised-steps and imitate
	for _, s := range All(&c) {
		if hasRow[s.target] {
			t.Errorf("%s shares its field with another row", s.Name)
		}
		hasRow[s.target] = true
	}
	for _, part := range []any{&c, &c.Model, &c.Questions, &c.Training, &c.Teaching, c.Swarm} {
		for field, value := range reflect.ValueOf(part).Elem().Fields() {
			isCode := value.Kind() == reflect.Func || value.Kind() == reflect.Interface
			if field.IsExported() && !field.Anonymous && !isCode && !hasRow[value.Addr().Interface()] {
				t.Errorf("%T.%s needs a row in table.go", part, field.Name)
			}
		}
	}
}

func TestEverySettingIsRemembered(t *testing.T) {
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		switch v.Kind() {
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
	given := Config{Swarm: &Swarm{}}
	for _, s := range All(&given).Without(NotRemembered) {
		fill(s.field())
	}
	stored, err := json.Marshal(given)
	if err != nil {
		t.Fatal(err)
	}
	var restarted Config
	if restarted.inherit(run(t, string(stored))); !reflect.DeepEqual(restarted, given) {
		t.Errorf("%s became %v", stored, Flags(restarted))
	}
}

var update = flag.Bool("update", false, "write the tables of flags in docs/commands.md")

func TestTheDocsShowTheTable(t *testing.T) {
	const page = "../../../docs/commands.md"
	c := Config{Swarm: &Swarm{}}
	parts := map[string]Table{
		"run": RunRows(&c), "questions": QuestionRows(&c.Questions), "training": TrainingRows(&c), "teaching": TeachingRows(&c.Teaching),
		"device": slices.Concat(DeviceRows(&c.Model), FittingRows(&c.Model)),
		"swarm":  SwarmRows(c.Swarm), "invitation": InvitationRows(c.Swarm), "trust": TrustRows(c.Swarm),
	}
	old, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	marked := regexp.MustCompile(`(?m)^<!-- flags: (\w+) -->\n\n(\|.*\n)*`)
	text := marked.ReplaceAllStringFunc(string(old), func(section string) string {
		name := marked.FindStringSubmatch(section)[1]
		return "<!-- flags: " + name + " -->\n\n" + markdown(parts[name])
	})
	for _, s := range All(&c).Without(NoFlag) {
		if !strings.Contains(text, "| `--"+s.Name) {
			t.Errorf("%s has no table for --%s", page, s.Name)
		}
	}
	if *update {
		err = os.WriteFile(page, []byte(text), 0o644)
	} else if text != string(old) {
		t.Errorf("%s is stale: run `make docs`", page)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func markdown(t Table) string {
	flagName := regexp.MustCompile(`--[a-z-]+`)
	cell := func(text string) string { return strings.ReplaceAll(text, "|", `\|`) }
	prose := func(text string) string { return cell(flagName.ReplaceAllString(text, "`$0`")) }
	text := "| Flag | Default | Meaning |\n|---|---|---|\n"
	for _, s := range t.Without(NoFlag) {
		usage, help := "--"+s.Name, prose(s.Help)
		if kind := s.Type(); kind != "bool" {
			usage += " " + kind
		}
		if s.Page != "" {
			help += " ([more](" + s.Page + "))"
		}
		text += fmt.Sprintf("| `%s` | %s | %s |\n", cell(usage), prose(s.DefaultText()), help)
	}
	return text
}

// Whatever a home's settings hold, what is read is written back the same.
func FuzzStoredSettings(f *testing.F) {
	f.Add(`{"model": "starter", "seed": "1", "lr": 0, "min_round_time": 1000000, "checkpoint_every": "1m", "join": ["a"], "lan": true}`)
	f.Fuzz(func(t *testing.T, stored string) {
		var c Config
		if json.Unmarshal([]byte(stored), &c) != nil || c.checkValues() != nil {
			return
		}
		written, err := json.Marshal(c)
		if changes := Changes(c, run(t, string(written))); err != nil || changes != nil {
			t.Errorf("%s was written as %s: %v, %v", stored, written, changes, err)
		}
	})
}

func TestSize(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "4096": 4096, "7GB": 7e9, "7.5g": 75e8, "512 MiB": 512 << 20, "200kB/s": 2e5,
		"": -1, "-1GB": -1, "1,5GB": -1, "7 gigs": -1, "10Mb": -1, "99999999TB": -1,
	} {
		got := int64(-1)
		if err := Size(&got, 0).Set(text); got != want || (err != nil) != (want < 0) {
			t.Errorf("%q gave %d, %v; want %d", text, got, err, want)
		}
	}
}
