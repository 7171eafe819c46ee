package sweep

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mathext"

	"starling/node/internal/rule"
)

// An Estimate is a mean over seeds.
type Estimate struct {
	Mean float64 `json:"mean"`
	// Margin is half the width of Student's 95% interval. It is nil for one seed.
	Margin *float64 `json:"margin"`
}

func estimate(values []float64) Estimate {
	mean, deviation := rule.Moments(values)
	e := Estimate{Mean: mean}
	if n := float64(len(values)); n > 1 {
		e.Margin = new(student95(n-1) * deviation / math.Sqrt(n))
	}
	return e
}

// student95 returns the t that 95% of Student's distribution lies within.
func student95(freedom float64) float64 {
	x := mathext.InvRegIncBeta(freedom/2, 0.5, 0.05)
	return math.Sqrt(freedom * (1 - x) / x)
}

func (e Estimate) bounds() (low, high float64) {
	if e.Margin == nil {
		return e.Mean, e.Mean
	}
	return e.Mean - *e.Margin, e.Mean + *e.Margin
}

// format writes the estimate times scale, or a dash for none. Sign is "+" or empty.
func (e *Estimate) format(sign string, decimals int, scale float64) string {
	if e == nil {
		return "-"
	}
	text := fmt.Sprintf("%"+sign+".*f", decimals, scale*e.Mean)
	if e.Margin != nil {
		text += fmt.Sprintf(" ± %.*f", decimals, scale**e.Margin)
	}
	return text
}

func mean(values []float64) float64 { return estimate(values).Mean }

// collect applies measure to each item.
func collect[T any](items []T, measure func(T) float64) []float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = measure(item)
	}
	return values
}
