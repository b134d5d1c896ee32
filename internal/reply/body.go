package reply

import (
	"bytes"
	"slices"
	"strings"

	"example.com/laneres/internal/scan"
)

const (
	maxPiece = 32 << 20 // an event or a document that is larger passes unread
	maxHeld  = 1 << 20
	readSize = 4 << 10
)

// A Body checks a successful reply as it arrives. Bytes go in through Space and
// Add, and come out of Take once the event or document that they are part of is
// whole, and is no error. How the bytes are split never changes the verdict.
type Body struct {
	header   map[string][]string
	declared format // by the header
	format   format // once the first bytes have confirmed it

	buffer []byte // buffer[taken:ready] may be taken, and buffer[ready:scanned] is part of a piece
	taken  int
	ready  int
	held   int // bytes after ready that have been read, and are a vague error
	framer
	reading reading
	size    int64
	over    bool // the piece is too large to hold
	unread  int  // the number of the last such piece

	err *Error
}

type format uint8

const (
	undecided format = iota
	opaque           // passed on unread
	nothing          // no body is expected
	events           // server-sent
	lines            // NDJSON
	value            // one JSON document, or several
	page             // HTML
)

// NewBody returns a Body for a reply with that status and header.
func NewBody(status int, header map[string][]string) *Body {
	b := &Body{header: header}
	kind, _, _ := strings.Cut(strings.ToLower(headerValue(header, "Content-Type")), ";")
	switch kind = strings.TrimSpace(kind); {
	case status == 204 || status == 205:
		b.format = nothing
	case encoded(header):
		b.format = opaque
	case kind == "text/event-stream":
		b.declared = events
	case slices.ContainsFunc(lineTypes, func(end string) bool { return strings.HasSuffix(kind, end) }):
		b.declared = lines
	case strings.HasSuffix(kind, "json"):
		b.declared = value
	case strings.Contains(kind, "html"):
		b.declared = page
	case kind != "" && kind != "text/plain":
		b.format = opaque
	}
	return b
}

// encoded reports whether a body is still compressed.
func encoded(header map[string][]string) bool {
	encoding := headerValue(header, "Content-Encoding")
	return encoding != "" && !strings.EqualFold(encoding, "identity")
}

// Take copies out bytes that have been checked.
func (b *Body) Take(p []byte) int {
	n := copy(p, b.buffer[b.taken:b.ready])
	b.taken += n
	return n
}

// Space returns where to put the next bytes, once all that was ready is taken.
func (b *Body) Space() []byte {
	if b.taken > 0 {
		held := b.buffer[b.taken:]
		if b.buffer = b.buffer[:0]; cap(b.buffer) > 16*readSize { // it grew for a large piece
			b.buffer = nil
		}
		b.buffer = append(b.buffer, held...)
		b.scanned, b.ready, b.taken = b.scanned-b.taken, 0, 0
	}
	want := readSize
	if b.format == opaque || len(b.buffer) > 8*readSize {
		want *= 8
	}
	b.buffer = slices.Grow(b.buffer, want)
	return b.buffer[len(b.buffer):][:want]
}

// Add takes in n bytes that were put in Space. It reports whether they show the
// provider to be working.
func (b *Body) Add(n int) (progress bool) {
	b.buffer, b.size = b.buffer[:len(b.buffer)+n], b.size+int64(n)
	return b.advance(false) && n > 0
}

func (b *Body) advance(ended bool) (progress bool) {
	if b.format == undecided {
		b.sniff(ended)
	}
	switch b.format {
	case undecided:
		return false
	case page:
		b.fail("a web page or other text came in place of an answer")
		return false
	case opaque, nothing:
		b.ready, b.scanned = len(b.buffer), len(b.buffer)
		return true
	}
	before := b.reading.events
	for b.err == nil && b.scanned < len(b.buffer) {
		if b.ready == b.scanned && !b.over && !b.reading.failed { // between pieces
			b.scanned = scan.Skip(b.buffer, b.scanned, scan.Space)
			b.ready = b.scanned
		}
		elements := b.elements
		whole := b.frame(b.buffer, b.format == events)
		progress = progress || b.elements > elements
		if b.over = b.over || b.scanned-b.ready > maxPiece; b.over {
			b.skip(whole)
			progress = true
		} else if whole {
			b.check()
		}
	}
	return progress || b.reading.events > before
}

// skip passes on part of a piece that is too large to read.
func (b *Body) skip(whole bool) {
	if b.ready = b.scanned; whole {
		b.reading.events++
		b.over, b.unread = false, b.reading.events
	}
}

// check reads the piece that has just become whole, and passes it on unless it
// is an error. A vague error is held back while the next event is read.
func (b *Body) check() {
	r := &b.reading
	r.take(b.buffer[b.ready+b.held : b.scanned])
	switch b.held = b.scanned - b.ready; {
	case !r.failed:
		b.ready, b.held = b.scanned, 0
	case !r.vague || b.held > maxHeld:
		b.err = r.explain(200, b.header, nil)
	default:
		r.failure = bytes.Clone(r.failure) // since the buffer will move
	}
}

// sniff settles the format from the first bytes, as soon as they allow it.
func (b *Body) sniff(ended bool) {
	if b.scanned == 0 && strings.HasPrefix(scan.ByteOrderMark, string(b.buffer[:min(len(b.buffer), 3)])) {
		if len(b.buffer) < 3 && !ended {
			return
		}
		b.scanned = min(3, len(b.buffer))
	}
	b.scanned = scan.Skip(b.buffer, b.scanned, scan.Space)
	rest := b.buffer[b.scanned:]
	start := strings.Join(strings.Fields(string(rest[:min(len(rest), 256)])), "")
	if scan.Begins(rest, '<') {
		start = strings.ToLower(start)
	}
	found, possible := undecided, false
	for opening, f := range openings {
		if possible = possible || strings.HasPrefix(opening, start); strings.HasPrefix(start, opening) {
			found = f
		}
	}
	if len(rest) > 1 && rest[0] == ':' && scan.Is(rest[1], scan.Space) { // a comment
		found = events
	}
	switch json := b.declared == value || b.declared == lines; {
	case b.scanned > maxPiece:
		b.format = opaque
	case len(rest) == 0:
		return
	case json && (rest[0] == '{' || rest[0] == '['), b.declared == events && rest[0] != '<':
		b.format = b.declared
	case found != undecided:
		b.format = found
	case possible && !ended && len(rest) < 256:
		return
	case b.declared == undecided || json && rest[0] == '"':
		b.format = opaque
	default:
		b.format = page
	}
	if b.reading.framed = b.format == events; b.format != page {
		b.ready = b.scanned
	}
}

// End notes that no more bytes will come, because the body has ended or its
// connection has broken. It reports whether a broken one has cut the reply short.
func (b *Body) End(broken bool) (cutShort bool) {
	b.advance(true)
	r := &b.reading
	rest := b.buffer[b.ready:]
	if b.err == nil && b.format >= events && !b.over && (r.failed || endsWhole(rest)) {
		if b.check(); r.vague {
			b.err = r.explain(200, b.header, nil)
		}
	}
	switch unfinished := b.ready < len(b.buffer) || b.over; {
	case b.err != nil:
	case b.Whole() && (r.final || !unfinished):
		b.ready = len(b.buffer)
	case broken:
		return true
	case b.size == 0 && b.format != nothing || b.format == undecided:
		b.fail("the reply is empty")
	case b.format < events:
	case unfinished:
		b.fail("the reply is cut off")
		return true
	case r.events == 0:
		b.fail("the stream has no event")
	case r.dialect != unknown:
		b.fail("the stream ended without its final event")
		return true
	}
	return false
}

// endsWhole reports whether the last piece of a body, which lacks the blank line
// or the line end after it, is otherwise complete.
func endsWhole(piece []byte) bool {
	at := bytes.IndexAny(piece, "{[")
	if at < 0 {
		return len(piece) > 0
	}
	var f framer
	f.scanned = at
	return f.frame(piece, false)
}

func (b *Body) fail(why string) { b.err = &Error{Cause: Unreachable, Note: why} }

// Err returns the failure that takes the place of the bytes after those ready.
func (b *Body) Err() *Error { return b.err }

// Whole reports whether the answer is known to be complete.
func (b *Body) Whole() bool {
	r := &b.reading
	return r.events > 0 && (r.final || r.events == b.unread || b.format == value && r.events == 1 && r.dialect != ofDone && !r.listed)
}

// Spent reports whether a whole document has been taken, so that its reader may
// never ask for more.
func (b *Body) Spent() bool { return b.format == value && b.Whole() && b.taken == b.ready }

// Bill returns the reply's usage, and whether that is all it can have cost. An
// error in place of the first event cost nothing, unless it says otherwise.
func (b *Body) Bill() (Usage, bool) {
	usage := b.reading.counts.usage()
	if usage != (Usage{}) && b.unread < max(1, b.reading.events) && (b.Whole() && !b.reading.stale || b.reading.counted) {
		return usage, true
	}
	return Usage{}, b.err != nil && b.reading.events == 0 && b.reading.stop == 0
}

// A framer finds where each piece of a body ends, a few bytes at a time.
type framer struct {
	scanned int

	inLine, afterCR   bool // in server-sent events
	depth             int  // in JSON
	inString, escaped bool
	inArray           bool // at the top
	elements          int  // of such arrays, which some providers stream
}

// frame scans on to the end of a piece, and reports whether it has got there.
func (f *framer) frame(text []byte, sse bool) bool {
	if sse {
		return f.frameEvent(text)
	}
	for f.scanned < len(text) {
		c := text[f.scanned]
		f.scanned++
		switch {
		case f.inString:
			f.inString, f.escaped = f.escaped || c != '"', !f.escaped && c == '\\'
		case c == '{' || c == '[':
			if f.depth++; f.depth == 1 {
				f.inArray = c == '['
			}
		case f.depth == 0:
			if c == '\n' { // a line that is no JSON
				return true
			}
		case c == '"':
			f.inString = true
		case c == '}' || c == ']':
			if f.depth--; f.depth == 0 {
				return true
			} else if f.depth == 1 && f.inArray {
				f.elements++
			}
		}
	}
	return false
}

func (f *framer) frameEvent(text []byte) bool {
	for f.scanned < len(text) {
		line, rest := cutLine(text[f.scanned:])
		if f.scanned += len(line); len(line) > 0 {
			f.inLine, f.afterCR = true, false
		}
		if len(rest) == 0 {
			break
		}
		f.scanned++
		secondHalf, blank := f.afterCR && rest[0] == '\n', !f.inLine
		if f.inLine, f.afterCR = false, rest[0] == '\r'; blank && !secondHalf {
			return true
		}
	}
	return false
}
