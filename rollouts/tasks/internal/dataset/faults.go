package dataset

import (
	"errors"
	"fmt"
	"strings"

	"starling/rollouts/tasks/internal/table"
)

var errUnanswered = errors.New("the row has no answer")

// leftOut counts the rows that could not be used.
type leftOut struct {
	unanswered int
	places     []table.Place // of the first few unanswered rows
	faulty     int
	firstFault error
}

// leaveOut returns the error if it is to stop the reading at once. The user's own file can be mended,
// and is. Nobody can mend a published set, so there checkLeftOut decides, as it does if the user asks for that.
func (f *File) leaveOut(place table.Place, err error) error {
	const shown = 11
	switch l := &f.leftOut; {
	case errors.Is(err, errUnanswered):
		if l.unanswered++; len(l.places) < shown {
			l.places = append(l.places, place)
		}
	case !f.options.skipsFaults():
		return fmt.Errorf("%w%s", place.Wrap(err), f.orLeaveOut())
	default:
		if l.faulty++; l.faulty == 1 {
			l.firstFault = place.Wrap(err)
		}
	}
	return nil
}

func (o Options) skipsFaults() bool { return o.Published || o.Unchecked }

// orLeaveOut ends the advice on a faulty row, in a file so long that it is more likely a download than the user's own work.
func (f *File) orLeaveOut() string {
	const long = 100 // rows
	if cap(f.Keys) < long || f.options.Unchecked {
		return ""
	}
	return ". To leave out a few such rows, give --data-unchecked"
}

// checkLeftOut refuses a file that has too few rows left. Many faulty rows mean that it is being read in the wrong way.
func (f *File) checkLeftOut(kept int) error {
	const few, oneIn = 5, 20
	switch l := f.leftOut; {
	case l.faulty > 0 && (l.faulty > kept || l.faulty > max(few, kept/oneIn)):
		cause, advice := splitAdvice(l.firstFault)
		if !strings.Contains(advice, "--") && !strings.Contains(advice, "column.field") {
			advice = "choose other columns with --prompt and --answer"
		}
		return fmt.Errorf("%d of its %d rows cannot be used, such as %s; %s", l.faulty, l.faulty+l.unanswered+kept, cause, advice)
	case f.options.Published && l.unanswered > 0 && l.unanswered >= kept:
		return fmt.Errorf("%d of its %d rows have no answer in %q, as when a benchmark withholds them; "+
			"name another split, as in OWNER/NAME:validation or OWNER/NAME:CONFIGURATION:validation, or another column with --answer",
			l.unanswered, l.faulty+l.unanswered+kept, f.Answer)
	case f.options.skipsFaults() && kept > 0 || l.unanswered == 0:
		return nil
	case l.unanswered == 1:
		return l.places[0].Wrap(fmt.Errorf("the answer (%s) %w%s", f.Answer, errEmpty, f.orLeaveOut()))
	default:
		return l.places[0].Wrap(fmt.Errorf("the answer (%s) %w, as with %d more: %s; or choose another column with --answer%s",
			f.Answer, errEmpty, l.unanswered-1, l.places[1:], f.orLeaveOut()))
	}
}

func (f *File) noteLeftOut() {
	if l := f.leftOut; l.unanswered > 0 {
		f.Notef("%d rows have no answer and are left out, such as %s", l.unanswered, l.places[0])
	}
	if l := f.leftOut; l.faulty > 0 {
		cause, _ := splitAdvice(l.firstFault)
		f.Notef("%d rows cannot be used and are left out, such as %s", l.faulty, cause)
	}
}

// splitAdvice parts an error, which ends in its advice, at the last semicolon. Advice to edit a row is of no use
// with a published set.
func splitAdvice(err error) (cause, advice string) {
	text := err.Error()
	if i := strings.LastIndex(text, "; "); i >= 0 {
		return text[:i], strings.TrimPrefix(strings.TrimPrefix(text[i+2:], "correct it, or "), "correct it or ")
	}
	return text, ""
}
