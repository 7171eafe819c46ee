package dataset

import (
	"encoding/json"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/table"
)

// cellValue returns a CSV cell as a number, or as nil if it is empty. It reports false for any other cell.
func cellValue(cell any) (value any, ok bool) {
	text, _ := cell.(string)
	if strings.TrimSpace(text) == "" {
		return nil, true
	}
	value, _ = table.DecodeJSON(text)
	_, ok = value.(json.Number)
	return value, ok
}

// numericColumns lists the columns in which the rows have numbers, and nothing else but empty cells.
func numericColumns(columns []string, rows []map[string]any) []string {
	return slices.DeleteFunc(slices.Clone(columns), func(column string) bool {
		empty := true
		for _, row := range rows {
			value, ok := cellValue(row[column])
			if !ok {
				return true
			}
			empty = empty && value == nil
		}
		return empty
	})
}

// makeNumbers turns a row's cells in those columns into numbers, where they can be.
func makeNumbers(fields map[string]any, columns []string) {
	for _, column := range columns {
		if value, ok := cellValue(fields[column]); ok {
			fields[column] = value
		}
	}
}
