package reply

import (
	"slices"
	"strings"

	"example.com/laneres/internal/scan"
)

// causeOf applies the first rule that the reply meets.
func causeOf(status int, words string) Cause {
	for _, r := range causeRules {
		if r.met(status, words) {
			return r.cause
		}
	}
	if status/100 == 4 {
		return Invalid
	}
	return Overloaded
}

// stopCause returns what a finish reason means, or 0 for a good end.
func stopCause(reason string) Cause {
	words := wordsOf(reason)
	for _, r := range stopRules {
		if r.met(0, words) {
			return r.cause
		}
	}
	return 0
}

// A causeRule is met by a reply that has one of its statuses, if it lists any,
// one phrase from each of its groups, and none of its exceptions.
type causeRule struct {
	cause    Cause
	statuses []int
	groups   [][]string
	except   []string
}

func onStatus(cause Cause, statuses ...int) causeRule {
	return causeRule{cause: cause, statuses: statuses}
}

func onWords(cause Cause, groups ...string) causeRule {
	r := causeRule{cause: cause}
	for _, group := range groups {
		r.groups = append(r.groups, phrasesOf(group))
	}
	return r
}

func (r causeRule) only(statuses ...int) causeRule {
	r.statuses = statuses
	return r
}

func (r causeRule) unless(phrases string) causeRule {
	r.except = phrasesOf(phrases)
	return r
}

// phrasesOf splits a list at its commas. A phrase matches whole words, except
// that one ending in '*' may stop within a word.
func phrasesOf(list string) (phrases []string) {
	for phrase := range strings.SplitSeq(list, ",") {
		stem, open := strings.CutSuffix(strings.TrimSpace(phrase), "*")
		if stem = wordsOf(stem); open {
			stem = strings.TrimSuffix(stem, " ")
		}
		phrases = append(phrases, stem[1:])
	}
	return phrases
}

func (r causeRule) met(status int, words string) bool {
	if r.statuses != nil && !slices.Contains(r.statuses, status) {
		return false
	}
	for _, phrases := range r.groups {
		if !hasAny(words, phrases) {
			return false
		}
	}
	return !hasAny(words, r.except)
}

func hasAny(words string, phrases []string) bool {
	for _, phrase := range phrases {
		for at := 0; ; {
			n := strings.Index(words[at+1:], phrase)
			if n < 0 {
				break
			}
			if at += n + 1; words[at-1] == ' ' {
				return true
			}
		}
	}
	return false
}

// wordsOf returns text in lower case, with one space around each word, so that
// "rateLimit", "RATE_LIMIT" and "rate-limit" all read " rate limit ". Each
// letter of a script without spaces is a word.
func wordsOf(text string) string {
	var b strings.Builder
	b.Grow(len(text) + len(text)/4 + 2)
	b.WriteByte(' ')
	var previous uint8
	for _, r := range text {
		var class uint8
		if r < 0x80 {
			class = scan.ClassOf(byte(r)) & (scan.Letter | scan.Digit)
		}
		if previous != 0 && (class == 0 || previous == scan.Lower && class == scan.Upper) {
			b.WriteByte(' ')
		}
		if previous = class; class != 0 {
			b.WriteByte(byte(r) | 0x20)
		} else if r >= 0x3400 && r < 0xA000 {
			b.WriteRune(r)
			b.WriteByte(' ')
		}
	}
	if previous != 0 {
		b.WriteByte(' ')
	}
	return b.String()
}
