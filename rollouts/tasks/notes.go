package tasks

import "fmt"

func (f *file) notef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// noteFewHeldOut tells when the curve and the choice of the best checkpoint would be mostly noise.
func (d *data) noteFewHeldOut() {
	const enough = 30
	files, rows := d.heldOutFiles(Validation), 0
	for _, f := range files {
		rows += len(f.splits[Validation])
	}
	if len(files) == 0 { // no verifier can judge those that were given, and their notes say so
		return
	}
	switch f := files[0]; {
	case rows >= enough:
	case f.use == Validation:
		f.notef("the curve and the best checkpoint rest on only %d rows; add more", rows)
	case rows == 0:
		f.notef("too few rows for any to be held out for validation (about 1 in 20 is); give a file of them as --valid-data")
	default:
		f.notef("the curve and the best checkpoint rest on only %d validation rows (about 1 in 20 of --data, "+
			"and none of --eval-data); give a file of more as --valid-data", rows)
	}
}
