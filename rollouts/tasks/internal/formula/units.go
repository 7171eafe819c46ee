package formula

import (
	"math/big"
	"strings"
)

// units maps the spellings of common units to one name. Units are never
// converted: they only keep "5 cm" from passing for "5 km".
var units = invert(map[string]string{
	"m": "m meter meters metre metres", "cm": "cm centimeter centimeters centimetre centimetres",
	"mm": "mm millimeter millimeters", "km": "km kilometer kilometers kilometre kilometres", "nm": "nm",
	"in": "in inch inches", "ft": "ft foot feet", "yd": "yd yds yard yards", "mi": "mi mile miles",
	"g": "g gram grams", "kg": "kg kgs kilogram kilograms", "mg": "mg", "lb": "lb lbs pound pounds", "oz": "oz ounce ounces",
	"s": "s sec secs second seconds", "ms": "ms", "min": "min mins minute minutes", "h": "h hr hrs hour hours",
	"day": "day days", "week": "week weeks", "month": "month months", "year": "yr yrs year years",
	"L": "l L liter liters litre litres", "mL": "ml mL milliliter milliliters", "gal": "gal gallon gallons",
	"dollar": "dollar dollars usd", "cent": "cent cents", "euro": "euro euros eur",
	"%": "percent", "°": "deg degree degrees", "rad": "rad radian radians",
	"N": "N", "J": "J", "W": "W", "V": "V", "A": "A", "kJ": "kJ", "kW": "kW", "kWh": "kWh", "eV": "eV", "Hz": "Hz", "Pa": "Pa",
	"mph": "mph", "kph": "kph kmph", "mol": "mol", "atm": "atm", "MB": "MB", "GB": "GB",
	"am": "am", "pm": "pm", "BC": "BC BCE", "AD": "AD CE", "north": "north", "south": "south", "east": "east", "west": "west",
	"th": "st nd rd th", "": "sq cu cc rpm psi ppm pcs pts",
})

var powerWords = map[string]string{"square": "2", "sq": "2", "squared": "2", "cubic": "3", "cu": "3", "cubed": "3"}

var multipliers = map[string]int64{
	"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9, "bn": 1e9, "trillion": 1e12,
	"万": 1e4, "亿": 1e8,
}

// neverUnits are words that change, deny or hedge the number before them.
var neverUnits = setOf(`to not no is isn nor but if unless maybe perhaps possibly probably wrong incorrect false
	plus minus over factorial root power negative least most mil mln grand lakh crore
	zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen
	nineteen twenty thirty forty fifty sixty seventy eighty ninety dozens hundreds thousands millions billions trillions
	half halves third thirds quarter fourths fifths sixths eighths tenths hundredths thousandths
	january february march april may june july august september october november december
	jan feb mar apr jun jul aug sep sept oct nov dec`)

const maxUnitWords = 6

func unitName(word string) (string, bool) {
	name, ok := units[word]
	if !ok && len(word) > 1 {
		name, ok = units[strings.ToLower(word)]
	}
	return name, ok
}

// startsUnit reports whether a token after a number can be its unit, and not a variable.
func startsUnit(t token) bool {
	lower := strings.ToLower(t.text)
	if t.kind != letters || lower == "squared" || lower == "cubed" {
		return false
	}
	apart := t.spaced || t.prose
	if _, known := unitName(t.text); known {
		return apart || len(t.text) > 1
	}
	if t.prose && len(t.text) > 1 || span(t.text, isLatin) == 0 {
		return true
	}
	if apart && len(t.text) > 2 && strings.Trim(t.text, "abcxyz") != "" { // "apps" and "DVDs" look like no word, nor any product
		return true
	}
	return t.prose && strings.Contains("CFHKT", t.text) || isWord(t.text) && (apart || len(t.text) > 4)
}

// unitLength counts the tokens of the unit that ends an item here, such as
// "km/h", "cm^2" or "apples a day". It is 0 if there is none.
func (p *parser) unitLength() int {
	if !startsUnit(p.peek()) {
		return 0
	}
	words, braces := 0, 0
	for n := 0; ; n++ {
		switch t := p.ahead(n); {
		case t.kind == letters:
			lower := strings.ToLower(t.text)
			if words++; words > maxUnitWords || neverUnits[lower] || multipliers[lower] != 0 {
				return 0
			}
			if _, known := unitName(t.text); len(t.text) == 1 && !known && !t.prose && t.text != "a" {
				return 0
			}
		case t.kind == digits && len(t.text) == 1 && (braces > 0 || p.ahead(n-1).text == "^"):
		case t.text == "{":
			braces++
		case t.text == "}" && braces > 0:
			braces--
		case t.text == "^" || t.text == "." || t.text == "-" && braces > 0:
		case (t.text == "/" || t.text == "*" || t.text == "-") && p.ahead(n+1).kind == letters:
		case endsItem(t) && (t.prose || p.peek().prose || isWord(p.peek().text) || !p.takes(lettersMultiply)):
			return n
		default:
			return 0
		}
	}
}

// unit reads n tokens as a unit. Its name is "" unless it is a known one, or a power of that.
func (p *parser) unit(n int) string {
	var names []string
	power := ""
	for range n {
		switch t := p.next(); {
		case t.kind == digits:
			power = t.text
		case powerWords[t.text] != "":
			power = powerWords[t.text]
		case t.kind == letters:
			name, _ := unitName(t.text)
			names = append(names, name)
		}
	}
	if len(names) != 1 || names[0] == "" {
		return ""
	}
	return names[0] + power
}

// scaled applies any words such as "million" to the number before them.
func (p *parser) scaled(value *big.Rat) *big.Rat {
	for p.peek().kind == letters && multipliers[strings.ToLower(p.peek().text)] != 0 {
		value = new(big.Rat).Mul(value, big.NewRat(multipliers[strings.ToLower(p.next().text)], 1))
	}
	return value
}
