package reply

import (
	"slices"
	"strconv"
	"strings"

	"example.com/laneres/internal/scan"
)

// A meaning is what a number in an overflow's message stands for.
type meaning uint8

const (
	unrelated   meaning = iota
	ofInput             // the prompt's tokens
	ofPart              // one of several counts that add up to the prompt's
	ofRequest           // the prompt's, unless the message adds the reply's to it
	ofOutput            // the reply's tokens
	ofWindow            // the context window, by name
	ofLimit             // a limit, which may be the window
	allMeanings         // how many there are
)

// A clue gives a number its meaning, by the terms on either side of it.
type clue struct {
	before, after []string
	meaning       meaning
}

// cluesFor reads patterns in which '#' is the number, and "number" is any other.
func cluesFor(m meaning, patterns ...string) (list []clue) {
	for _, pattern := range patterns {
		before, after, _ := strings.Cut(pattern, "#")
		list = append(list, clue{strings.Fields(before), strings.Fields(after), m})
	}
	return list
}

// figuresIn reads the provider's count of the prompt, and its window. It gives
// neither if two numbers claim one meaning, or if they show no overflow. The
// words are those of the whole error, with its codes.
func figuresIn(text, words string) Overflow {
	terms, numbers := termsOf(text)
	mentions := func(term string) bool { return slices.Contains(terms, term) }
	if mentions("batch") || !mentions("context") && !inTokens(words, terms) {
		return Overflow{}
	}
	var found [allMeanings]int
	for i, term := range terms {
		if term != "number" {
			continue
		}
		m, n := meaningAt(terms, i), numbers[i]
		switch {
		case m == ofPart:
			found[m] += n
		case found[m] != 0 && found[m] != n:
			found[m] = -1
		default:
			found[m] = n
		}
	}
	input := agreed(found[ofInput], found[ofPart])
	if input == 0 && (!mentions("output") || !mentions("+")) {
		input = found[ofRequest]
	}
	if found[ofLimit] == found[ofWindow]-found[ofOutput] { // what the reply leaves of the window
		found[ofLimit] = 0
	}
	window := agreed(found[ofWindow], found[ofLimit])
	switch {
	case window <= 0:
	case input > 0 && input >= window-max(0, found[ofOutput]):
		inputOnly := !mentions("context") && !mentions("output") && mentions("input") && !hasAny(words, windowSigns)
		return Overflow{input, window, strings.Contains(words, " at least "+strconv.Itoa(input)+" "), inputOnly}
	case input <= 0 && found[ofWindow] > 0:
		return Overflow{Window: window}
	}
	return Overflow{}
}

// inTokens reports whether the numbers are counts of tokens, and not of bytes,
// of characters or per minute.
func inTokens(words string, terms []string) bool {
	for i, term := range terms {
		if term == "unit" && slices.Contains(terms[max(0, i-1):], "number") {
			return false
		}
	}
	return hasAny(words, tokenSigns)
}

// agreed returns the figure that a and b give, 0 for none, or -1 for two.
func agreed(a, b int) int {
	if a != 0 && b != 0 && a != b {
		return -1
	}
	return a | b
}

func meaningAt(terms []string, i int) meaning {
	// An opening bracket or a colon parts a number from what follows, but not from its label.
	before := terms[:i]
	if len(before) > 0 && before[len(before)-1] == "(" {
		before = before[:len(before)-1]
	}
	after := terms[i+1:]
	for _, c := range clues {
		if len(c.before) <= len(before) && slices.Equal(c.before, before[len(before)-len(c.before):]) &&
			len(c.after) <= len(after) && slices.Equal(c.after, after[:len(c.after)]) {
			return c.meaning
		}
	}
	return unrelated
}

// termsOf reduces text to the few terms that clues are written in. numbers holds
// the value of each "number" at the same index.
func termsOf(text string) (terms []string, numbers []int) {
	add := func(term string, n int) {
		if term == "number" || term != "filler" && (len(terms) == 0 || terms[len(terms)-1] != term) {
			terms, numbers = append(terms, term), append(numbers, n)
		}
	}
	for i := 0; i < len(text); {
		end := wordEnd(text, i)
		word := strings.ToLower(text[i:end])
		i = end
		if term, known := termOf[word]; known {
			add(term, 0)
		} else if n, ok := wholeNumber(word); ok {
			add("number", n)
		} else if strings.Contains(word, "_") {
			for part := range strings.SplitSeq(word, "_") {
				add(termOf[part], 0)
			}
		} else if !scan.Is(word[0], scan.Space|scan.QuoteMark) {
			add("", 0)
		}
	}
	return terms, numbers
}

// wordEnd returns the end of the word or the single mark at i. A model's name
// is one word, and so is a number with commas or spaces between its thousands.
func wordEnd(text string, i int) int {
	if !scan.Is(text[i], scan.Letter|scan.Digit) {
		return i + 1
	}
	end := scan.Skip(text, i, scan.InWord)
	for scan.Skip(text, i, scan.Digit) > i && end < len(text) && (text[end] == ',' || text[end] == ' ') && scan.Skip(text, end+1, scan.Digit) == end+4 {
		end = scan.Skip(text, end+1, scan.InWord)
	}
	return i + len(strings.TrimRight(text[i:end], ".-"))
}

func wholeNumber(word string) (int, bool) {
	if !scan.Is(word[0], scan.Digit) {
		return 0, false
	}
	n, err := strconv.Atoi(strings.ReplaceAll(word, ",", ""))
	return n, err == nil && n <= maxWindow
}
