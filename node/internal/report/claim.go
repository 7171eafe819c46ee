package report

import "encoding/json"

// A Role is what a member does in its swarm.
type Role string

// The roles.
const (
	Trains  Role = "trainer"
	Teaches Role = "teacher" // it samples, and does not train
	Seeds   Role = "seed"    // it has no model
)

// A Claim is what a member tells its neighbours of itself. Nobody can check it, so it is only for show.
type Claim struct {
	Role     Role     `json:"role,omitempty"`
	Model    string   `json:"model,omitempty"`    // untrusted text
	Accuracy *float64 `json:"accuracy,omitempty"` // on its own held-out questions, at its latest exam
	Solved   int64    `json:"solved,omitempty"`   // questions that its library has solutions to
}

// Encode returns the claim as a member's note.
func (c Claim) Encode() []byte {
	note, _ := json.Marshal(c) // an accuracy is always finite
	return note
}

// ParseClaim reads a member's note. One that no honest member would write gives the zero Claim.
func ParseClaim(note []byte) Claim {
	var c Claim
	switch {
	case json.Unmarshal(note, &c) != nil:
	case c.Role != Trains && c.Role != Teaches && c.Role != Seeds:
	case c.Accuracy != nil && (*c.Accuracy < 0 || *c.Accuracy > 1), c.Solved < 0:
	default:
		return c
	}
	return Claim{}
}
