package grammar

// mostTrialBytes is the most that a machine may hold while a schema is compiled.
const mostTrialBytes = 4 * cacheBytes

// spend counts the work of machines that the compiler runs, since it was last counted.
func (c *Compiler) spend(machines ...*Machine) error {
	for _, m := range machines {
		if c.work, m.work = c.work+m.work, 0; c.work > mostWork || m.cached > mostTrialBytes {
			return errTooLarge
		}
	}
	return nil
}

// allows reports whether a machine's rule allows a whole text.
func (c *Compiler) allows(m *Machine, text string) (bool, error) {
	s := m.start
	for i := range len(text) {
		s = m.step(s, text[i])
		if err := c.spend(m); err != nil {
			return false, err
		}
	}
	return s.complete, nil
}

// A pair is where two machines are after the same text.
type pair struct {
	first, second *State
	rule          *Rule // for the rest of the text
	entries       []entry
}

// An entry is a way into a pair: from another, by a class of bytes.
type entry struct {
	from *pair
	by   *Rule
}

// both allows the texts that two rules allow. Neither may nest without end, as JSON values do.
func (c *Compiler) both(first, second *Rule) (*Rule, error) {
	a, b := NewMachine(first, nil), NewMachine(second, nil)
	pairs := []*pair{{first: a.start, second: b.start, rule: Choice()}}
	known := map[[2]*State]*pair{{a.start, b.start}: pairs[0]}
	for i := 0; i < len(pairs); i++ {
		from := pairs[i]
		for value := range 256 {
			next := [2]*State{a.step(from.first, byte(value)), dead}
			if next[0] != dead {
				next[1] = b.step(from.second, byte(value))
			}
			if next[1] == dead {
				continue
			}
			to := known[next]
			if to == nil {
				to = &pair{first: next[0], second: next[1], rule: Choice()}
				known[next], pairs = to, append(pairs, to)
			}
			if n := len(to.entries); n == 0 || to.entries[n-1].from != from {
				to.entries = append(to.entries, entry{from, class()})
				c.rules++
			}
			to.entries[len(to.entries)-1].by.bytes[value] = true
		}
		if c.spend(a, b) != nil || c.rules > maxRules {
			return nil, errTooLarge
		}
	}
	link(pairs)
	return pairs[0].rule, nil
}

// link fills in the pairs' rules backwards from where a text may end, so that no text is begun that cannot be finished.
func link(pairs []*pair) {
	var todo []*pair
	add := func(p *pair, way *Rule) {
		if p.rule.parts = append(p.rule.parts, way); len(p.rule.parts) == 1 {
			todo = append(todo, p)
		}
	}
	for _, p := range pairs {
		if p.first.complete && p.second.complete {
			add(p, Sequence())
		}
	}
	for i := 0; i < len(todo); i++ {
		for _, e := range todo[i].entries {
			add(e.from, Sequence(e.by, todo[i].rule))
		}
	}
}
