package invite

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/ipfs/go-cid"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/multiformats/go-multihash"

	"starling/identity"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// These tests only read and write addresses. None is dialled.

var member = identity.FromSeed([32]byte{1}).ID()

func address(transport string) []byte {
	return ma.StringCast(transport + "/p2p/" + member.String()).Bytes()
}

func share(path string) (string, swarm.File, bool) {
	id, _ := cid.V1Builder{Codec: cid.Raw, MhType: multihash.SHA2_256}.Sum([]byte(path))
	return filepath.Base(path), swarm.File{CID: id, Size: 99}, !strings.Contains(path, "secret")
}

func sample() Invitation {
	return Invitation{
		Name: "my lab", About: "Sums", Addresses: [][]byte{address("/ip4/203.0.113.7/tcp/7413")}, Fingerprint: "0123456789abcdef",
		Models: []string{"Qwen/Qwen2.5-0.5B-Instruct", "starter"}, Trust: []identity.ID{member},
		Questions: Describe(tasks.Config{
			Tasks: []string{"add:2"}, Data: []string{"/home/ann/my rows.csv", "openai/gsm8k:main"}, Prompt: "q", Verifier: "number",
		}, share),
	}
}

// stored is an invitation that every later release must read.
const stored = "starling-1-u4awm3lzebwgcyqcmrjxk3ltaoavqmiezmahcbygdt22kazgaasaqaisedhmyfih3qo524uvsuocscei6ck23oiej" +
	"unxhvuw43pqmxlihpkpybdqgaytemzugu3doobzmfrggzdfmyc2iambmvqwizb2gibifiycnnwxsx3sn53xgltdon3agwbeafkre" +
	"ih2aswjmqowonight3ncgrwpra4hcyjsofofnu6dokt6dthp7eobicbqy5bafyw64dfnzqwsl3honwtq2z2nvqws3qfmfyqqztoo" +
	"vwwezlsa2bhqgsro5sw4l2ro5sw4mroguwtalrviiwus3ttorzhky3um5zxiylsorsxeb4blaqm5tava7ob3xlsswkrykiirdyjl" +
	"lnzargrw46ws3tn6bs5na55j7buxoaow"

func TestStoredInvitationIsReadHoweverItWasPasted(t *testing.T) {
	for _, text := range []string{stored, strings.ToUpper(stored), " `" + stored + "`.\r\n", stored[:70] + "\n  " + stored[70:99] + "\u200b" + stored[99:]} {
		if got, err := Parse(text); err != nil || !Is(text) || !reflect.DeepEqual(got, sample()) {
			t.Errorf("%q gave %+v, %v; want that of %s", text, got, err, sample())
		}
	}
}

func TestEveryMistypingAndCutIsNoticed(t *testing.T) {
	for i := range len(stored) {
		for _, text := range []string{stored[:i], stored[:i] + stored[i+1:], stored[:i] + string(stored[i]^1) + stored[i+1:]} {
			if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), "mistyped") {
				t.Fatalf("%s: %v", text, err)
			}
		}
	}
}

func TestNewerInvitationAsksForAnUpgrade(t *testing.T) {
	known, _ := cbor.Marshal(sample())
	unknownField, _ := cbor.Marshal(map[int]int{99: 1})
	for _, text := range []string{seal("2", known), seal(version, unknownField)} {
		if _, err := Parse(text); err != errNewer {
			t.Error(err)
		}
	}
}

func TestInvitationHoldsNoPathOrCommand(t *testing.T) {
	v := sample()
	v.Questions = Describe(tasks.Config{Data: []string{"/home/ann/a.csv", "/home/ann/secret.csv"}, RewardCommand: "python3 r.py", RewardDir: "/home/ann"}, share)
	body, _ := cbor.Marshal(v)
	for _, word := range []string{"ann", "secret", "python3"} {
		if strings.Contains(string(body), word) {
			t.Errorf("it holds %q", word)
		}
	}
	for says, spoil := range map[string]func(*Invitation){
		"no plain name":      func(v *Invitation) { v.Questions.Data[0].Name = "../key" },
		"is a path":          func(v *Invitation) { v.Questions.Data[1].Hub = "/home/ann/diary" },
		"no name on the Hub": func(v *Invitation) { v.Models[0] = "../models/mine" },
		"1 GiB":              func(v *Invitation) { v.Questions.Data[0].Size = 1 << 31 },
		"not the CID":        func(v *Invitation) { v.Questions.Data[0].CID = []byte("junk") },
		"printable":          func(v *Invitation) { v.About = "\x1b[2J" },
		"no address": func(v *Invitation) {
			v.Addresses = [][]byte{address("/ip6/fe80::1/tcp/1"), address("/dns/localhost/tcp/1")}
		},
	} {
		v := sample()
		spoil(&v)
		if _, err := Parse(v.String()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	if v.Addresses = append(v.Addresses, address("/ip4/127.0.0.1/tcp/1")); len(v.Join()) != 1 {
		t.Errorf("a swarm elsewhere leads to %v", v.Join())
	}
}

func TestJoinerSaysWhatItMustBringAndItsOwnFlagsWin(t *testing.T) {
	j := Joiner{Given: tasks.Config{Prompt: "mine"}, Forget: []string{"tasks"}, Dir: "dir", Trains: true}
	downloads, err := sample().Questions.Adopt(&j)
	if err != nil || len(downloads) != 1 || !strings.HasSuffix(downloads[0].Path, "/my_rows.csv") {
		t.Fatal(downloads, err)
	}
	if want := (tasks.Config{Data: []string{downloads[0].Path, "openai/gsm8k:main"}, Prompt: "mine", Verifier: "number"}); !reflect.DeepEqual(j.Given, want) {
		t.Errorf("got %+v", j.Given)
	}

	theirs := tasks.Config{Data: []string{"secret.csv"}, RewardCommand: "theirs"}
	q, mine := Describe(theirs, share), tasks.Config{Data: []string{"copy.csv"}, RewardCommand: "mine"}
	for says, given := range map[string]tasks.Config{"--data": {RewardCommand: "mine"}, "never taken from anyone": {Data: mine.Data}} {
		if _, err := q.Adopt(&Joiner{Given: given, Trains: true}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
	for _, j := range []Joiner{{Given: mine, Trains: true}, {Remembered: mine, Trains: true}, {}} {
		if _, err := q.Adopt(&j); err != nil {
			t.Errorf("%+v: %v", j, err)
		}
	}
}

// The fuzzer writes the body, since it could never find a checksum.
func FuzzParse(f *testing.F) {
	body, _ := cbor.Marshal(sample())
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = Parse(string(body))
		v, err := Parse(seal(version, body))
		if err != nil {
			return
		}
		if again, err := Parse(v.String()); err != nil || again.String() != v.String() {
			t.Fatalf("%+v became %+v, %v", v, again, err)
		}
		downloads, _ := v.Questions.Adopt(&Joiner{Dir: "dir"})
		for _, d := range downloads {
			if !strings.HasPrefix(d.Path, "dir/") || strings.Count(d.Path, "/") != 2 {
				t.Fatalf("a file would go to %s", d.Path)
			}
		}
	})
}

func TestEachLimitHoldsJustPastItsBound(t *testing.T) {
	files := func(n int, size int64) func(*Invitation) {
		return func(v *Invitation) {
			v.Questions.Data[0].Size = size
			v.Questions.Data = slices.Repeat(v.Questions.Data[:1], n)
		}
	}
	for says, grow := range map[string]func(v *Invitation, past int){
		"at most 64 bytes":  func(v *Invitation, past int) { v.Name = strings.Repeat("n", 64+past) },
		"at most 280 bytes": func(v *Invitation, past int) { v.About = strings.Repeat("a", 280+past) },
		"1024":              func(v *Invitation, past int) { v.Questions.Tasks = slices.Repeat([]string{"add"}, maxItems+past) },
		"--max-tokens":      func(v *Invitation, past int) { v.MaxTokens = uint32(maxTokens + past) },
		"(1 GiB)":           func(v *Invitation, past int) { files(1, int64(1<<30+past))(v) },
		"4 GiB in all":      func(v *Invitation, past int) { files(8, int64(maxDownload/8+past))(v) },
	} {
		for past := range 2 {
			v := sample()
			grow(&v, past)
			if _, err := Parse(v.String()); (err != nil) != (past > 0) || err != nil && !strings.Contains(err.Error(), says) {
				t.Errorf("%d past %q: %v", past, says, err)
			}
		}
	}
	v := sample()
	padded := v.String() + strings.Repeat(" ", maxText-len(v.String()))
	_, atBound := Parse(padded)
	if _, past := Parse(padded + " "); atBound != nil || past == nil {
		t.Errorf("at the greatest length: %v; past it: %v", atBound, past)
	}
	if v.Addresses = slices.Repeat(v.Addresses, maxAddresses+1); len(v.Join()) != maxAddresses {
		t.Errorf("it would dial %d addresses", len(v.Join()))
	}
}

func TestAnInvitationShowsTheLimitsThatItSets(t *testing.T) {
	v := Invitation{Questions: Describe(tasks.Config{Tasks: []string{"guess"}, MaxRows: 500, MaxTurns: 3}, nil)}
	joiner := Joiner{Given: tasks.Config{MaxTurns: 5}}
	if _, err := v.Questions.Adopt(&joiner); err != nil || joiner.Given.MaxRows != 500 || joiner.Given.MaxTurns != 5 {
		t.Errorf("the joiner has %+v: %v", joiner.Given, err)
	}
	if got, want := fmt.Sprint(v.Flags()), "map[max-rows:[500] max-turns:[3] tasks:[guess]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
