package settings

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// value is a flag that checks its own range, so that a bad value is refused where it was written:
// on the command line, in a variable or on a line of the file.
type value[T comparable] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
}

func (v value[T]) Type() string { return v.kind }

func (v value[T]) Set(text string) error {
	parsed, err := v.parse(strings.TrimSpace(text))
	if err == nil {
		*v.target = parsed
	}
	return err
}

// String is empty for a zero value, which keeps "(default 0)" out of the help.
func (v value[T]) String() string {
	var zero T
	if *v.target == zero {
		return ""
	}
	return fmt.Sprint(*v.target)
}

// Int is a flag for a whole number from low to high. The target's present value is the default.
func Int(target *int, low, high int) pflag.Value {
	return value[int]{target, "N", func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		switch {
		case err == nil && low <= n && n <= high:
			return n, nil
		case high == math.MaxInt:
			return 0, fmt.Errorf("must be a whole number, %d or more", low)
		}
		return 0, fmt.Errorf("must be a whole number from %d to %d", low, high)
	}}
}

// Seed is a flag for a random seed.
func Seed(target *uint64) pflag.Value {
	return value[uint64]{target, "N", func(text string) (uint64, error) {
		n, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return 0, errors.New("must be a whole number, 0 or more")
		}
		return n, nil
	}}
}

// Float is a flag for a number from low to high.
func Float(target *float64, low, high float64) pflag.Value {
	return value[float64]{target, "X", func(text string) (float64, error) {
		if x, err := strconv.ParseFloat(text, 64); err == nil && low <= x && x <= high {
			return x, nil
		}
		return 0, fmt.Errorf("must be a number from %g to %g, with a decimal point if any", low, high)
	}}
}

// Duration is a flag for a length of time above zero.
func Duration(target *time.Duration) pflag.Value {
	return value[time.Duration]{target, "DURATION", func(text string) (time.Duration, error) {
		if d, err := time.ParseDuration(strings.ReplaceAll(text, " ", "")); err == nil && d > 0 {
			return d, nil
		}
		return 0, errors.New("must be a length of time with its unit, such as 10m or 200ms")
	}}
}

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?(?:/s)?$`)
	bitsPattern = regexp.MustCompile(`[KMGT]i?b`)
)

// Size is a flag for a number of bytes, such as 7GB, 1.5 GiB or 500kB/s.
func Size(target *int64) pflag.Value {
	return value[int64]{target, "SIZE", func(text string) (int64, error) {
		if bitsPattern.MatchString(text) {
			return 0, errors.New("must be in bytes, with a capital B, since b may mean bits")
		}
		if match := sizePattern.FindStringSubmatch(strings.ToLower(text)); match != nil {
			size, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
			base := 1000.0
			if match[3] == "i" {
				base = 1024
			}
			if match[2] != "" {
				size *= math.Pow(base, float64(1+strings.Index("kmgt", match[2])))
			}
			if size < math.MaxInt64 {
				return int64(size), nil
			}
		}
		return 0, errors.New("must be a size such as 7GB, 512MiB or 100kB")
	}}
}

// Checked is a flag for text that check accepts. The help shows it as kind.
func Checked(target *string, kind string, check func(string) error) pflag.Value {
	return value[string]{target, kind, func(text string) (string, error) { return text, check(text) }}
}

// Choice is a flag for one of a few words, in any letter case. Shells complete it.
func Choice[T ~string](target *T, words ...string) pflag.Value {
	return value[T]{target, strings.Join(words, "|"), func(text string) (T, error) {
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return T(word), nil
		}
		return "", fmt.Errorf("must be one of %s", strings.Join(words, ", "))
	}}
}

// Optional is a flag whose target stays nil unless it is set, for where zero is a real choice.
func Optional[T any](target **T, flag func(*T) pflag.Value) pflag.Value {
	held := new(T)
	return optional{flag(held), func() { *target = held }}
}

type optional struct {
	pflag.Value
	mark func()
}

func (o optional) Set(text string) error {
	err := o.Value.Set(text)
	if err == nil {
		o.mark()
	}
	return err
}

// List is a flag that may be repeated, or given several values between commas. The help shows each as kind.
func List[T any](target *[]T, kind string, parse func(string) (T, error)) pflag.Value {
	return list{kind, func(text string) error {
		item, err := parse(text)
		if err == nil {
			*target = append(*target, item)
		}
		return err
	}}
}

type list struct {
	kind string
	add  func(string) error
}

func (l list) Type() string   { return l.kind }
func (l list) String() string { return "" }

func (l list) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		if err := l.add(strings.TrimSpace(item)); err != nil {
			return err
		}
	}
	return nil
}
