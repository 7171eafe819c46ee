package terminal

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// Table lays out rows in aligned columns. Every cell goes through Line. The zero value is empty.
type Table struct {
	rows []string
}

// Row adds a row, writing each cell as fmt.Sprint would.
func (t *Table) Row(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Line(fmt.Sprint(cell))
	}
	t.rows = append(t.rows, strings.Join(row, "\t"))
}

// String returns the rows, each ending in a line break.
func (t *Table) String() string {
	var aligned, out strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t.rows {
		_, _ = fmt.Fprintln(columns, row) // a strings.Builder never fails
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}
