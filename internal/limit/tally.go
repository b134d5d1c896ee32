package limit

import "time"

// A tally counts the calls, or the tokens, of the last minute. Its methods take
// the limit for a minute, and count nothing if that is 0.
type tally struct {
	entries []entry // oldest first
	expired Entry   // how many have been dropped from the front
	total   int64   // of the entries, and of what is added and not yet dated
	pace    bucket
}

type entry struct {
	until time.Time
	n     int
}

func (t *tally) expire(now time.Time) {
	for len(t.entries) > 0 && !t.entries[0].until.After(now) {
		t.total -= int64(t.entries[0].n)
		t.entries, t.expired = t.entries[1:], t.expired+1
	}
}

// room returns the earliest time, from now on, at which n more will fit.
func (t *tally) room(n, limit int, spread bool, now time.Time) time.Time {
	if limit == 0 {
		return now
	}
	t.expire(now)
	at, over := now, t.total+int64(n)-int64(limit)
	for i := 0; over > 0; i++ {
		if i == len(t.entries) { // the rest have yet to start
			at = now.Add(time.Minute)
			break
		}
		at, over = t.entries[i].until, over-int64(t.entries[i].n)
	}
	if paced := t.pace.room(n, limit, now); spread && paced.After(at) {
		return paced
	}
	return at
}

func (t *tally) add(n, limit int, now time.Time) {
	if limit > 0 {
		t.total += int64(n)
		t.pace.add(n, limit, now)
	}
}

// date starts the minute of n that were added.
func (t *tally) date(n, limit int, now time.Time) Entry {
	if limit == 0 {
		return -1
	}
	t.entries = append(t.entries, entry{now.Add(time.Minute), n})
	return t.expired + Entry(len(t.entries)) - 1
}

// find returns an entry, or nil if its minute is over.
func (t *tally) find(e Entry, now time.Time) *entry {
	if t.expire(now); e < t.expired {
		return nil
	}
	return &t.entries[e-t.expired]
}
