package reply

import (
	"strconv"

	"example.com/laneres/internal/scan"
)

// Usage is the tokens of one reply. Input includes the cached and the written
// ones, and Output any reasoning.
type Usage struct{ Input, Output, CachedInput, CacheWrite int }

// A counter is one of the figures that providers give.
type counter uint8

const (
	nested      counter = iota + 1 // an object of more figures
	prompt                         // all of the input
	input                          // the input, less any of the next two
	readApart                      // from the cache
	writeApart                     // to it
	readWithin                     // from the cache, and counted in the input too
	writeWithin                    // to it, likewise
	toolInput                      // apart from the input
	output
	thoughts // apart from the output
	total
	counters
)

// counts are the latest figures of a reply. A stream repeats them as they grow.
type counts struct {
	of      [counters]int
	rounds  Usage // the sum over a provider's own fallbacks, which the figures leave out
	garbled bool
	updates int
}

// readField reads a field of a reply, if it is one that holds usage.
func (c *counts) readField(name, value []byte) {
	switch string(name) {
	case "usage", "usageMetadata":
		c.read(value, 0)
	case "prompt_eval_count", "prompt_eval_cached_count", "eval_count":
		c.set(usageFields[string(name)], value)
	}
}

func (c *counts) read(object []byte, depth int) {
	if !scan.Begins(object, '{') || depth > 2 {
		return
	}
	for m := range scan.Members(object) {
		switch name := scan.Unquoted(m.Name); {
		case usageFields[string(name)] == nested:
			c.read(m.Value, depth+1)
		case string(name) == "iterations" && scan.Begins(m.Value, '['):
			c.rounds = Usage{}
			for round := range scan.Members(m.Value) {
				var one counts
				one.read(round.Value, depth+1)
				c.rounds = c.rounds.Plus(one.usage())
			}
		default:
			c.set(usageFields[string(name)], m.Value)
		}
	}
}

func (c *counts) set(which counter, value []byte) {
	if which == 0 || string(value) == "null" {
		return
	}
	n, ok := count(value)
	if c.garbled = c.garbled || !ok; n > 0 {
		c.of[which] = n
		c.updates++
	}
}

// count reads a number of tokens.
func count(text []byte) (int, bool) {
	if len(text) == 1 && scan.Is(text[0], scan.Digit) {
		return int(text[0] - '0'), true
	}
	n, err := strconv.ParseFloat(string(text[:min(len(text), 32)]), 64)
	if err != nil || !(n >= 0 && n <= maxCount) {
		return 0, false
	}
	return int(n), true
}

const maxCount = 1 << 28 // so that a few can be added on any platform

// usage returns the figures in one form, or zero if they make no sense.
func (c *counts) usage() Usage {
	n := &c.of
	u := Usage{n[prompt], n[output] + n[thoughts], max(n[readApart], n[readWithin]), max(n[writeApart], n[writeWithin])}
	if u.Input == 0 {
		u.Input = n[input] + n[readApart] + n[writeApart]
	}
	switch u.Input += n[toolInput]; {
	case c.garbled:
		return Usage{}
	case c.rounds.Input+c.rounds.Output > u.Input+u.Output:
		return c.rounds
	case u == Usage{}:
		u.Input = n[total]
	default: // some leave reasoning out of the output, but not of the total
		u.Output = max(u.Output, n[total]-u.Input)
	}
	return u
}

// Plus returns the sum of two usages, which stops growing before it can overflow.
func (u Usage) Plus(v Usage) Usage {
	add := func(a, b int) int { return min(a, maxWindow-1) + min(b, maxWindow) }
	return Usage{add(u.Input, v.Input), add(u.Output, v.Output), add(u.CachedInput, v.CachedInput), add(u.CacheWrite, v.CacheWrite)}
}
