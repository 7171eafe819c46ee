package verify

import "testing"

func TestChoicesTakesExactlyTheRightOptions(t *testing.T) {
	accepts := Choices("A, C")
	for answer, want := range map[string]bool{
		"A, C": true, "C,A": true, "AC": true, "(a) and (c)": true, "**A** and **C**.": true, `["A", "C"]`: true, "Options A & C": true,
		"A": false, "A, B, C": false, "A or C": false, "A, A, C": false, "ac": false, "": false,
	} {
		if accepts(answer) != want {
			t.Errorf("%q should be %t", answer, want)
		}
	}
}

func FuzzChoices(f *testing.F) {
	f.Add("(a) and (c)")
	f.Fuzz(func(t *testing.T, text string) {
		if letters := ParseChoices(text); letters != "" && !Choices(text)(letters) {
			t.Errorf("%q is read as %q, which it does not accept", text, letters)
		}
	})
}
