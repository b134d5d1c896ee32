package lanefile

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

const codes = "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|KRW|BRL|SEK|SGD"

var (
	grouped     = regexp.MustCompile(`^[1-9]\d{0,2}([, _'\x{a0}\x{202f}]\d{3})+(\.\d+)?$|^\d+(_\d+)+$`)
	dotted      = regexp.MustCompile(`^[1-9]\d{0,2}(\.\d{3}){2,}$`)
	oneDot      = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`) // a thousand times more in some countries
	oneComma    = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}$`)  // and less, in the same
	decimal     = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	currencyEnd = regexp.MustCompile(`^([A-Z]{0,2}\p{Sc}|` + codes + `)[ \x{a0}]?|[ \x{a0}]?(\p{Sc}|` + codes + `)$`)
	separators  = strings.NewReplacer(",", "", " ", "", "_", "", "'", "", "\u00a0", "", "\u202f", "")
)

// Whole reads a whole number in any usual spelling: 128000, 128000.0, 1.28e5,
// 128,000, 128_000 or 128k, where k is a thousand and M a million. It refuses
// 128.000, which has two readings.
func Whole(text string) (int, bool) {
	text = strings.TrimSpace(text)
	if n, err := strconv.Atoi(text); err == nil || len(text) > 64 || oneDot.MatchString(text) {
		return n, err == nil
	}
	exponent := ""
	for suffix, e := range map[string]string{"k": "e3", "m": "e6"} {
		if digits, found := strings.CutSuffix(strings.ToLower(text), suffix); found {
			text, exponent = strings.TrimSpace(digits), e
			break
		}
	}
	if dotted.MatchString(text) {
		text = strings.ReplaceAll(text, ".", "")
	}
	n, ok := number(text, exponent)
	return int(n), ok && n == math.Trunc(n) && math.Abs(n) < min(1<<53, math.MaxInt)
}

func number(text, exponent string) (float64, bool) {
	if grouped.MatchString(text) {
		text = separators.Replace(text)
	}
	n, err := strconv.ParseFloat(text+exponent, 64)
	return n, err == nil && decimal.MatchString(text)
}

// Amount reads a price, with any currency sign or code that stands beside it. A
// comma is a decimal one, unless it could as well mark the thousands.
func Amount(text string) (n float64, currency string, ok bool) {
	text = strings.TrimSpace(text)
	currency = strings.TrimSpace(currencyEnd.FindString(text))
	text = currencyEnd.ReplaceAllString(text, "")
	if oneComma.MatchString(text) || currency == "¢" {
		return 0, "", false
	}
	if !grouped.MatchString(text) {
		text = strings.Replace(text, ",", ".", 1)
	}
	n, ok = number(text, "")
	if sign, known := map[string]string{"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}[currency]; known {
		currency = sign
	}
	return n, currency, ok
}
