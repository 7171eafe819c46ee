package settings

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Value is a field with its type and bounds. It is a flag that checks its own range, so that a bad
// value is refused where it was written: on the command line, in a variable or on a line of the file.
type Value struct {
	target  any    // points to the field
	kind    string // as the help shows it
	repeats bool   // the field is a list, and Set adds to it
	set     func(text string) error
	check   func() error // whether Set would take what the field holds, as a Go program or a home gave it
}

// Type implements pflag.Value.
func (v Value) Type() string { return v.kind }

// Set implements pflag.Value.
func (v Value) Set(text string) error { return v.set(text) }

// Repeats reports whether the flag may be given several times.
func (v Value) Repeats() bool { return v.repeats }

// String is empty for a field that is not set, which keeps "(default 0)" out of the help.
func (v Value) String() string {
	if !v.isSet() {
		return ""
	}
	return fmt.Sprint(reflect.Indirect(v.field()).Interface())
}

func (v Value) field() reflect.Value { return reflect.ValueOf(v.target).Elem() }

func (v Value) isSet() bool {
	return !v.field().IsZero() && (!v.repeats || v.field().Len() > 0)
}

// single is a flag for one value.
func single[T comparable](target *T, kind string, parse func(string) (T, error)) Value {
	set := func(text string) error {
		parsed, err := parse(text)
		if err == nil {
			*target = parsed
		}
		return err
	}
	check := func() error {
		parsed, err := parse(fmt.Sprint(*target))
		if err == nil && parsed != *target {
			return fmt.Errorf("must be written as %v", parsed)
		}
		return err
	}
	return Value{target: target, kind: kind, set: set, check: check}
}

// Text is a flag for any text. The help shows it as kind.
func Text(target *string, kind string) Value { return single(target, kind, verbatim) }

func verbatim(text string) (string, error) { return text, nil }

// Checked is a flag for a word that check accepts.
func Checked(target *string, kind string, check func(string) error) Value {
	return single(target, kind, func(text string) (string, error) {
		text = strings.TrimSpace(text)
		return text, check(text)
	})
}

// Path is a flag for a path. It expands "~/", which a shell does not after "=".
func Path(target *string, kind string) Value {
	return single(target, kind, func(path string) (string, error) {
		if path == "" {
			return "", errors.New("must not be empty")
		}
		return ExpandTilde(path)
	})
}

// ExpandTilde replaces a leading "~" with the user's folder.
func ExpandTilde(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("must be a full path, since $HOME is not set")
	}
	return filepath.Join(user, path[1:]), nil
}

// Bool is a flag that is on or off.
func Bool(target *bool) Value { return single(target, "bool", strconv.ParseBool) }

// Int is a flag for a whole number from low to high. The target's present value is the default.
func Int(target *int, low, high int) Value {
	return single(target, "N", func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		switch {
		case err == nil && low <= n && n <= high:
			return n, nil
		case high == math.MaxInt:
			return 0, fmt.Errorf("must be a whole number, %d or more", low)
		}
		return 0, fmt.Errorf("must be a whole number from %d to %d", low, high)
	})
}

// Seed is a flag for a random seed.
func Seed(target *uint64) Value {
	return single(target, "N", func(text string) (uint64, error) {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return 0, errors.New("must be a whole number, 0 or more")
		}
		return n, nil
	})
}

// Float is a flag for a number from low to high.
func Float(target *float64, low, high float64) Value {
	return single(target, "X", func(text string) (float64, error) {
		if x, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && low <= x && x <= high {
			return x, nil
		}
		return 0, fmt.Errorf("must be a number from %g to %g, with a decimal point if any", low, high)
	})
}

// Temperature is a flag for a sampling temperature.
func Temperature(target *float64) Value { return Float(target, 0.01, 10) }

// Tokens is a flag for the length of a prompt or a completion.
func Tokens(target *int) Value { return Int(target, 1, 1<<20) }

// Duration is a flag for a length of time above zero.
func Duration(target *time.Duration) Value {
	return single(target, "DURATION", func(text string) (time.Duration, error) {
		if d, err := time.ParseDuration(strings.Join(strings.Fields(text), "")); err == nil && d > 0 {
			return d, nil
		}
		return 0, errors.New("must be a length of time with its unit, such as 10m or 200ms")
	})
}

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?(?:/s)?$`)
	bitsPattern = regexp.MustCompile(`[KMGT]i?b`)
)

// Size is a flag for a number of bytes, such as 7GB, 1.5 GiB or 500kB/s. Zero stands for the default, whatever the least is.
func Size(target *int64, least int64) Value {
	return single(target, "SIZE", func(text string) (int64, error) {
		size, err := parseSize(strings.TrimSpace(text))
		if 0 < size && size < least {
			return 0, fmt.Errorf("must be %d KiB or more", least>>10)
		}
		return size, err
	})
}

func parseSize(text string) (int64, error) {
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
}

// Choice is a flag for one of a few words or numbers, in any letter case. Shells complete it.
func Choice[T comparable](target *T, choices ...T) Value {
	var words []string
	for _, choice := range choices {
		words = append(words, fmt.Sprint(choice))
	}
	return single(target, strings.Join(words, "|"), func(text string) (none T, err error) {
		if i := slices.Index(words, strings.ToLower(strings.TrimSpace(text))); i >= 0 {
			return choices[i], nil
		}
		return none, fmt.Errorf("must be one of %s", strings.Join(words, ", "))
	})
}

// Optional is a flag whose target stays nil unless it is set, for where zero is a real choice.
func Optional[T any](target **T, flag func(*T) Value) Value {
	set := func(text string) error {
		parsed, err := Parser(flag)(text)
		if err == nil {
			*target = &parsed
		}
		return err
	}
	return Value{target: target, kind: flag(nil).kind, set: set, check: func() error { return flag(*target).check() }}
}

// Parser returns a function that reads one value as a flag of that kind would.
func Parser[T any](flag func(*T) Value) func(string) (T, error) {
	return func(text string) (value T, err error) {
		err = flag(&value).Set(text)
		return value, err
	}
}

// List is a flag that may be repeated, or given several values between commas. The help shows each as kind.
func List[T any](target *[]T, kind string, parse func(string) (T, error)) Value {
	set := func(text string) error {
		for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			parsed, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			*target = append(*target, parsed)
		}
		return nil
	}
	check := func() error {
		for _, item := range *target {
			if _, err := parse(fmt.Sprint(item)); err != nil {
				return err
			}
		}
		return nil
	}
	return Value{target: target, kind: kind, repeats: true, set: set, check: check}
}

// Words is a List of text.
func Words(target *[]string, kind string) Value { return List(target, kind, verbatim) }

// Repeated is a flag that may be repeated, and whose values may hold commas, as files' names do.
func Repeated(target *[]string, kind string) Value {
	v := Words(target, kind)
	v.set = func(text string) error {
		*target = append(*target, text)
		return nil
	}
	return v
}
