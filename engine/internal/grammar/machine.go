package grammar

import (
	"encoding/binary"
	"slices"
)

const (
	// cacheBytes is roughly the most that a machine keeps of the states and masks that it has worked out.
	cacheBytes = 2 << 20
	// mostFrames bounds the work of one transition. The readings that it cuts off only narrow what is allowed.
	mostFrames = 8192
	// mostWork bounds, in the same way, the frames that are opened for one mask or to compile one request's schemas.
	mostWork = 1 << 20
)

// A frame is a place in a rule, with what must follow that rule. Equal frames are one pointer.
type frame struct {
	place
	id uint32
}

type place struct {
	rule *Rule
	done int    // bytes of a literal, parts of a sequence, or repeats
	rest *frame // nil at the end of the text
}

// A State is all the ways of reading the text so far.
type State struct {
	frames   []*frame // each waits for a byte
	complete bool     // the text may end here
	next     []*State // by class of byte; nil until it is needed
	mask     []uint64 // the tokens that may follow; likewise
}

// dead follows a byte that the rule does not allow.
var dead = &State{}

// A Machine follows texts through a rule. It is an automaton that is built as far as it is used, so a state that
// recurs, such as the inside of a string, costs one pass over the vocabulary. It is not safe for concurrent use.
type Machine struct {
	vocabulary *Vocabulary
	start      *State
	classOf    [256]uint8 // bytes that no rule tells apart share a class
	classes    int

	frames map[place]*frame
	states map[string]*State
	lastID uint32
	cached int // bytes
	work   int // rules visited and frames opened, so far
}

// NewMachine returns a machine that draws on a vocabulary.
func NewMachine(r *Rule, v *Vocabulary) *Machine {
	m := &Machine{vocabulary: v, frames: map[place]*frame{}, states: map[string]*State{}}
	var begins [257]bool // a class begins at this byte
	r.walk(func(r *Rule) {
		m.work++
		for i := range len(r.text) {
			begins[r.text[i]], begins[int(r.text[i])+1] = true, true
		}
		for b := 1; r.bytes != nil && b < len(r.bytes); b++ {
			begins[b] = begins[b] || r.bytes[b] != r.bytes[b-1]
		}
	})
	for b := 1; b < len(m.classOf); b++ {
		if m.classOf[b] = m.classOf[b-1]; begins[b] {
			m.classOf[b]++
		}
	}
	m.classes = int(m.classOf[255]) + 1
	m.start = m.settle([]*frame{m.frame(r, 0, nil)})
	return m
}

// Start is the state before any text.
func (m *Machine) Start() *State { return m.start }

// Complete reports whether the text may end here.
func (s *State) Complete() bool { return s.complete }

// Read returns the state after some more text, or false if the rule does not allow that text.
func (m *Machine) Read(s *State, text []byte) (*State, bool) {
	for _, b := range text {
		s = m.step(s, b)
	}
	return s, s != dead
}

func (m *Machine) step(s *State, b byte) *State {
	if s == dead {
		return dead
	}
	next := &s.next[m.classOf[b]]
	if *next == nil {
		var moved []*frame
		for _, f := range s.frames {
			switch {
			case f.rule.kind == classKind && f.rule.bytes[b]:
				moved = append(moved, f.rest)
			case f.rule.kind == literalKind && f.rule.text[f.done] == b:
				moved = append(moved, m.frame(f.rule, f.done+1, f.rest))
			}
		}
		*next = m.settle(moved)
	}
	return *next
}

// settle opens up frames until each waits for a byte.
func (m *Machine) settle(todo []*frame) *State {
	var waiting []*frame
	complete, seen := false, map[*frame]bool{}
	for len(todo) > 0 && len(seen) < mostFrames {
		f := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; seen[f] {
			continue
		}
		switch seen[f] = true; {
		case f == nil:
			complete = true
		case f.rule.kind == classKind, f.rule.kind == literalKind && f.done < len(f.rule.text):
			waiting = append(waiting, f)
		default:
			todo = m.open(todo, f)
		}
	}
	m.work += len(seen)
	return m.state(waiting, complete)
}

// open appends the frames that f leads to without a byte.
func (m *Machine) open(todo []*frame, f *frame) []*frame {
	switch r := f.rule; {
	case r.kind == choiceKind:
		for _, part := range r.parts {
			todo = append(todo, m.frame(part, 0, f.rest))
		}
	case r.kind == repeatKind:
		if f.done >= r.least {
			todo = append(todo, f.rest)
		}
		if r.most == unbounded { // counting stops where it no longer matters, so that states recur
			todo = append(todo, m.frame(r.parts[0], 0, m.frame(r, min(f.done+1, r.least), f.rest)))
		} else if f.done < r.most {
			todo = append(todo, m.frame(r.parts[0], 0, m.frame(r, f.done+1, f.rest)))
		}
	case f.done == len(r.parts)-1: // the last part needs no frame to return to, so a rule that ends in itself recurs
		todo = append(todo, m.frame(r.parts[f.done], 0, f.rest))
	case f.done < len(r.parts):
		todo = append(todo, m.frame(r.parts[f.done], 0, m.frame(r, f.done+1, f.rest)))
	default: // a sequence or a literal that has been read
		todo = append(todo, f.rest)
	}
	return todo
}

func (m *Machine) frame(r *Rule, done int, rest *frame) *frame {
	const frameBytes = 96 // with its entry in the map
	at := place{r, done, rest}
	if m.frames[at] == nil {
		m.lastID++
		m.frames[at], m.cached = &frame{at, m.lastID}, m.cached+frameBytes
	}
	return m.frames[at]
}

func (m *Machine) state(frames []*frame, complete bool) *State {
	if len(frames) == 0 && !complete {
		return dead
	}
	slices.SortFunc(frames, func(a, b *frame) int { return int(a.id) - int(b.id) })
	var key []byte
	for _, f := range frames {
		key = binary.LittleEndian.AppendUint32(key, f.id)
	}
	if complete {
		key = append(key, 0)
	}
	s := m.states[string(key)]
	if s == nil {
		s = &State{frames: frames, complete: complete, next: make([]*State, m.classes)}
		m.states[string(key)], m.cached = s, m.cached+128+12*len(frames)+8*m.classes
	}
	return s
}

// forget empties the cache. A state that is in use stays valid, and works out again what follows it.
func (m *Machine) forget(inUse *State) {
	for _, s := range m.states {
		clear(s.next)
		s.mask = nil
	}
	clear(inUse.next)
	clear(m.start.next)
	m.frames, m.states, m.cached = map[place]*frame{}, map[string]*State{}, 0
}
