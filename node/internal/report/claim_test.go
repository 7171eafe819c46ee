package report

import (
	"reflect"
	"testing"
)

func TestClaims(t *testing.T) {
	honest := Claim{Role: Trains, Model: "starter", Accuracy: new(0.0), Solved: 7}
	if got := ParseClaim(honest.Encode()); !reflect.DeepEqual(got, honest) {
		t.Errorf("got %+v, want %+v", got, honest)
	}
	for _, note := range []string{
		``, `[]`, `{"role": "king"}`, `{"role": "trainer", "accuracy": 1.5}`, `{"role": "trainer", "accuracy": -1}`,
		`{"role": "trainer", "accuracy": "all"}`, `{"role": "seed", "solved": -1}`,
	} {
		if got := ParseClaim([]byte(note)); got != (Claim{}) {
			t.Errorf("%s gives %+v", note, got)
		}
	}
}

func FuzzParseClaim(f *testing.F) {
	f.Add(Claim{Role: Trains, Model: "starter", Accuracy: new(0.5), Solved: 7}.Encode())
	f.Fuzz(func(t *testing.T, note []byte) {
		c := ParseClaim(note)
		if again := ParseClaim(c.Encode()); !reflect.DeepEqual(again, c) {
			t.Errorf("%q gives %+v, and then %+v", note, c, again)
		}
	})
}
