package invite

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ipfs/go-cid"

	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
	"starling/swarm"
)

// Questions are the question flags of a run, less its paths and its command.
type Questions struct {
	Tasks     []string `cbor:"1,keyasint,omitempty"`
	Data      []File   `cbor:"2,keyasint,omitempty"`
	EvalData  []File   `cbor:"3,keyasint,omitempty"`
	ValidData []File   `cbor:"4,keyasint,omitempty"`

	Prompt             string `cbor:"5,keyasint,omitempty"`
	Answer             string `cbor:"6,keyasint,omitempty"`
	System             string `cbor:"7,keyasint,omitempty"`
	Verifier           string `cbor:"8,keyasint,omitempty"`
	Decimal            string `cbor:"9,keyasint,omitempty"`
	Thinking           string `cbor:"10,keyasint,omitempty"`
	ChatTemplateKwargs string `cbor:"11,keyasint,omitempty"`

	// OwnReward says that members grade with a program, which each must bring.
	OwnReward bool `cbor:"12,keyasint,omitempty"`
	// OwnEnv says the same of an OpenEnv server.
	OwnEnv   bool   `cbor:"13,keyasint,omitempty"`
	MaxTurns uint32 `cbor:"14,keyasint,omitempty"`

	MaxRows uint32 `cbor:"20,keyasint,omitempty"`
}

// A File is a data set on the Hub, a file that members share, or, if it is empty, one that each must bring.
type File struct {
	Hub  string `cbor:"1,keyasint,omitempty"`
	Name string `cbor:"2,keyasint,omitempty"` // with no folder; its ending may tell the format
	CID  []byte `cbor:"3,keyasint,omitempty"`
	Size int64  `cbor:"4,keyasint,omitempty"`
	// Copy says that it is a copy of a file's rows, so that a node which cannot read one is told to upgrade before it fetches any.
	Copy bool `cbor:"5,keyasint,omitempty"`
}

// CopySuffix ends the name of a copy.
const CopySuffix = ".shared"

var unsafeInName = regexp.MustCompile(`^[.-]|[^\pL\pN._-]`)

func safeName(name string) string {
	runes := []rune(name)
	return unsafeInName.ReplaceAllString(string(runes[max(len(runes)-48, 0):]), "_")
}

func (f File) shared() swarm.File {
	id, _ := cid.Cast(f.CID) // Validate tells
	return swarm.File{CID: id, Size: f.Size}
}

// A setting is a flag's value in an invitation, and in a run.
type setting[There, Here any] struct {
	flag  string
	there *There
	here  *Here
}

func (q *Questions) files(c *tasks.Config) []setting[[]File, []string] {
	return []setting[[]File, []string]{
		{"data", &q.Data, &c.Data}, {"eval-data", &q.EvalData, &c.EvalData}, {"valid-data", &q.ValidData, &c.ValidData},
	}
}

func (q *Questions) texts(c *tasks.Config) []setting[string, string] {
	return []setting[string, string]{
		{"prompt", &q.Prompt, &c.Prompt}, {"answer", &q.Answer, &c.Answer}, {"system", &q.System, &c.System},
		{"verifier", &q.Verifier, &c.Verifier}, {"decimal", &q.Decimal, &c.Decimal}, {"thinking", &q.Thinking, &c.Thinking},
		{"chat-template-kwargs", &q.ChatTemplateKwargs, &c.ChatTemplateKwargs},
	}
}

func (q *Questions) limits(c *tasks.Config) []setting[uint32, int] {
	return []setting[uint32, int]{{"max-rows", &q.MaxRows, &c.MaxRows}, {"max-turns", &q.MaxTurns, &c.MaxTurns}}
}

// maxDownload bounds the disk that one invitation can take.
const maxDownload = 4 << 30

func (q Questions) check() error {
	var total int64
	for _, f := range slices.Concat(q.Data, q.EvalData, q.ValidData) {
		switch {
		case f.Hub != "" && !catalog.IsHubName(f.Hub):
			return fmt.Errorf("its data set %.80q is a path, not a name on the Hub", f.Hub)
		case f.CID == nil:
		case f.Name == "" || f.Name != safeName(f.Name):
			return fmt.Errorf("its data file %.80q has no plain name", f.Name)
		case f.shared().Validate() != nil:
			return fmt.Errorf("its data file %s cannot be fetched: %w", f.Name, f.shared().Validate())
		default:
			total += f.Size
		}
	}
	if total > maxDownload {
		return fmt.Errorf("its data files take over %d GiB in all", maxDownload>>30)
	}
	return nil
}

// Describe returns the questions of a run. share is asked to serve each of its files, and reports whether it does, and by what name.
func Describe(c tasks.Config, share func(path string) (name string, _ swarm.File, ok bool)) Questions {
	q := Questions{Tasks: c.Tasks, OwnReward: c.OwnReward(), OwnEnv: c.Env != ""}
	for _, s := range q.limits(&c) {
		*s.there = uint32(*s.here)
	}
	for _, s := range q.texts(&c) {
		*s.there = *s.here
	}
	for _, s := range q.files(&c) {
		for _, path := range *s.here {
			var f File
			if catalog.IsHubName(path) {
				f.Hub = path
			} else if name, shared, ok := share(path); ok {
				f = File{Name: safeName(name), CID: shared.CID.Bytes(), Size: shared.Size, Copy: strings.HasSuffix(name, CopySuffix)}
			}
			*s.there = append(*s.there, f)
		}
	}
	return q
}

// A Download is a file to fetch from members before training.
type Download struct {
	swarm.File
	Path string
}

// A Joiner is what a node brings to an invitation.
type Joiner struct {
	Given      tasks.Config
	Forget     []string     // flags that are to be unset, unless given
	Remembered tasks.Config // by its home
	Dir        string       // for the files that it fetches
	Trains     bool         // a seed needs no questions of its own
}

// Adopt completes what a joiner gives with the invitation's questions, and returns the files to fetch.
// The flags that it has decided join Forget, so that the home's old questions are not mixed with them.
func (q Questions) Adopt(j *Joiner) (downloads []Download, err error) {
	if q.OwnEnv && j.Trains && j.Given.Env+j.Remembered.Env == "" && len(q.Tasks)+len(q.Data)+len(j.Given.Tasks)+len(j.Given.Data) == 0 {
		return nil, errors.New("this swarm trains on an OpenEnv server, whose address is never taken from anyone: " +
			"run your own copy, and name it with --env")
	}
	if len(q.Tasks)+len(q.Data) == 0 && !q.OwnEnv {
		return nil, nil // as from a seed that was told none
	}
	c, past, own := &j.Given, j.Remembered, slices.Clone(j.Forget)
	takes := func(flag string, given bool) bool {
		j.Forget = append(j.Forget, flag)
		return !given && !slices.Contains(own, flag)
	}
	grades := c.OwnReward()
	if takes("tasks", len(c.Tasks) > 0) {
		c.Tasks = q.Tasks
	}
	if !q.OwnEnv {
		takes("env", c.Env != "")
	}
	for _, s := range q.limits(c) {
		if takes(s.flag, *s.here > 0) {
			*s.here = int(*s.there)
		}
	}
	for i, s := range q.files(c) {
		if !takes(s.flag, len(*s.here) > 0) {
			continue
		}
		if slices.ContainsFunc(*s.there, func(f File) bool { return f.Hub == "" && f.CID == nil }) {
			if *s.here = *q.files(&past)[i].here; len(*s.here) == 0 && j.Trains {
				return nil, fmt.Errorf("this swarm trains on files that its members do not share: "+
					"get them from whoever invited you, and give them with --%s", s.flag)
			}
			continue
		}
		for _, f := range *s.there {
			path := f.Hub
			if path == "" {
				path = filepath.Join(j.Dir, f.shared().CID.String(), f.Name)
				downloads = append(downloads, Download{f.shared(), path})
			}
			*s.here = append(*s.here, path)
		}
	}
	for _, s := range q.texts(c) {
		if takes(s.flag, *s.here != "" || s.flag == "verifier" && grades) {
			*s.here = *s.there
		}
	}
	for flag, remembered := range map[string]bool{"reward-command": past.RewardCommand != "", "reward": len(past.Reward) > 0, "judge": past.Judge != ""} {
		if grades = grades || remembered && !slices.Contains(own, flag); !q.OwnReward {
			j.Forget = append(j.Forget, flag)
		}
	}
	if q.OwnReward && j.Trains && !grades && c.Verifier == "" {
		return nil, errors.New("this swarm grades with a reward of its own, which is never taken from anyone: " +
			"write your own, or read one that a member gives you, and name it with --reward-command, --reward or --judge")
	}
	return downloads, nil
}

func (q Questions) flags() map[string][]string {
	flags := map[string][]string{"tasks": q.Tasks}
	for _, s := range q.texts(new(tasks.Config)) {
		flags[s.flag] = []string{*s.there}
	}
	for _, s := range q.limits(new(tasks.Config)) {
		if *s.there > 0 {
			flags[s.flag] = []string{fmt.Sprint(*s.there)}
		}
	}
	for _, s := range q.files(new(tasks.Config)) {
		for _, f := range *s.there {
			text := cmp.Or(f.Hub, "your own copy of a file")
			if f.Hub == "" && f.CID != nil {
				text = fmt.Sprintf("%s (%d bytes, from members)", f.Name, f.Size)
			}
			flags[s.flag] = append(flags[s.flag], text)
		}
	}
	if q.OwnReward {
		flags["reward-command"] = []string{"your own"}
	}
	return flags
}

// Summary says in a few words what the questions are.
func (q Questions) Summary() string {
	parts := slices.Clone(q.Tasks)
	for _, f := range q.Data {
		parts = append(parts, cmp.Or(f.Hub, f.Name, "a file that members do not share"))
	}
	if q.OwnEnv {
		parts = append(parts, "an environment that each member runs")
	}
	return strings.Join(parts, ", ")
}
