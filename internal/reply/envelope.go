package reply

import (
	"bytes"
	"slices"

	"example.com/laneres/internal/scan"
)

// A reading is what the documents of one reply have shown so far. Each is read
// once, for an error, for usage and for the end of a stream together.
type reading struct {
	framed bool // it is known to be server-sent events

	failure []byte // the document that reports an error
	failed  bool
	vague   bool  // it gives no reason, which the next may
	stop    Cause // what its finish reason means

	events         int
	dialect        dialect
	final          bool
	listed         bool   // it is an array of a stream's chunks
	open, finished uint64 // a bit for each choice
	counts         counts
	stale          bool // output has followed the latest usage
	counted        bool // the document that failed gave its usage
}

// A dialect is a kind of stream whose final event is known.
type dialect uint8

const (
	unknown   dialect = iota
	ofChoices         // it ends with finish reasons, or [DONE]
	ofTypes           // with an event of a final type
	ofDone            // with "done": true
)

// take reads JSON values, events or lines, up to the first that is an error.
func (r *reading) take(text []byte) {
	var event string
	fields := r.framed // so bare JSON is no event
	for !r.failed || r.vague {
		if text = text[scan.Skip(text, 0, scan.Space):]; len(text) == 0 {
			r.failed = r.failed || event == "error"
			return
		}
		if scan.Begins(text, ',') { // a piece of a streamed array
			text = text[1:]
			continue
		}
		if scan.Begins(text, '{') || scan.Begins(text, '[') {
			end, events := scan.ValueEnd(text, 0), r.events
			if !fields || r.framed {
				r.document(text[:end], event)
			}
			if text = text[end:]; fields {
				r.events = events
			}
			continue
		}
		line, rest := cutLine(text)
		name, value, isField := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch string(name) {
		case "event":
			event = eventKind(value)
		case "data":
			value, rest = wholeData(text[min(len(line), len("data:")):], value, rest)
			r.document(value, event)
			event = ""
		case "error":
			if bytes.HasPrefix(value, []byte(`{"`)) {
				r.document(value, "error")
			}
		case "", "id", "retry":
		default:
			if fields = true; !r.framed && (!isField || scan.Skip(name, 0, scan.InWord) < len(name)) {
				return // it is plain text
			}
		}
		text = rest
	}
}

func eventKind(name []byte) string {
	switch string(name) {
	case "error":
		return "error"
	case "ping", "keepalive", "keep-alive", "heartbeat":
		return "ping"
	}
	return ""
}

// cutLine cuts text at its first CR or LF.
func cutLine(text []byte) (line, rest []byte) {
	end := bytes.IndexByte(text[:min(len(text), 4096)], '\n')
	if end < 0 { // which, searched for alone, would be sought again from every CR
		end = bytes.IndexAny(text, "\r\n")
	} else if cr := bytes.IndexByte(text[:end], '\r'); cr >= 0 {
		end = cr
	}
	if end < 0 {
		return text, nil
	}
	return text[:end], text[end:]
}

// wholeData returns a data field's JSON, even if it goes on past its first line.
func wholeData(field, firstLine, rest []byte) (value, after []byte) {
	if !scan.Begins(firstLine, '{') || firstLine[len(firstLine)-1] == '}' && endsEvent(rest) {
		return firstLine, rest
	}
	start := scan.Skip(field, 0, scan.Space)
	end := scan.ValueEnd(field, start)
	if value = field[start:end]; bytes.Contains(value, []byte("data:")) && len(value) <= maxNested {
		value = bytes.ReplaceAll(bytes.ReplaceAll(value, []byte("\ndata:"), nil), []byte("\rdata:"), nil)
	}
	return value, field[end:]
}

// endsEvent reports whether text begins with two line ends.
func endsEvent(text []byte) bool {
	return len(text) > 1 && scan.Skip(text, 0, scan.Space) > 1 && (text[0] != '\r' || text[1] != '\n' || scan.Skip(text, 0, scan.Space) > 2)
}

// document reads one JSON value, or the text of an event's data.
func (r *reading) document(value []byte, event string) {
	held, counts := r.failed, r.counts.updates
	d := document{reading: r, failed: event == "error", ping: event == "ping" || len(value) == 0}
	switch {
	case string(value) == "[DONE]":
		d.ping, r.final = true, r.final || r.dialect <= ofChoices
	case scan.Begins(value, '{') || scan.Begins(value, '['):
		d.read(value, atTop)
	}
	if d.failed = d.failed || d.stopped != 0 || d.coded && d.said && !d.answered || d.statusFailed && (d.run || d.final); d.failed {
		r.failure, r.stop = value, d.stopped
	}
	r.counted = d.failed && r.counts.updates > counts && !d.ping
	r.stale = r.counts.updates == counts && (r.stale || d.output)
	r.failed, r.vague = held || d.failed, d.typedFailure && !d.explained && !held
	if !r.failed && !d.ping {
		r.events++
	}
	r.vague = r.vague || held && d.ping && string(value) != "[DONE]"
}

// A document is one JSON value of a reply, as it is being read.
type document struct {
	*reading
	failed, ping            bool
	typedFailure, explained bool
	output                  bool // it carries part of the answer
	index                   int  // of the choice being read
	stopped                 Cause

	// An error may be no more than a code and a message, with no answer beside them.
	coded, said, answered bool
	run, statusFailed     bool // it is the reply's own object, and has failed
}

// A place is where in a document an object stands. Only some fields count in
// each, so that a model's output, or the caller's metadata, never passes for the
// provider's word.
type place uint8

const (
	atTop      place = iota
	inList           // an element of an array at the top
	inResponse       // the object that a typed event carries
	inDelta          // a typed event's news, or a vendor's own fields
	inChoice
	inMessage // of a choice
	inOutput  // an item of a response's output
	inPart    // of such an item
)

func (d *document) read(value []byte, at place) {
	var finish, stop []byte
	for m := range scan.Members(value) {
		name := scan.Unquoted(m.Name)
		switch {
		case m.Name == nil:
			if at == atTop {
				d.within(m.Value, inList)
			}
		case at == inMessage:
			if d.output = d.output || len(m.Value) > len(`""`) && string(m.Value) != "null" && string(name) != "role"; string(name) == "refusal" && filled(m.Value, 0) {
				d.stopped = Declined
			}
		case at >= inOutput:
			d.readOutput(name, m.Value, at)
		case string(name) == "finish_reason" || string(name) == "finishReason":
			finish = m.Value
		case string(name) == "stop_reason" || string(name) == "stopReason" || string(name) == "done_reason":
			stop = m.Value
		case at == inChoice:
			d.readChoice(name, m.Value)
		default:
			d.readField(name, m.Value, at)
		}
	}
	if finish == nil { // beside a finish reason, a stop reason is the caller's own stop word
		finish = stop
	}
	d.finish(finish)
	if at == inChoice {
		choice := uint64(1) << min(d.index, 63)
		if d.index, d.open = 0, d.open|choice; filled(finish, 0) {
			d.finished |= choice
		}
		d.final = d.open == d.finished
	}
}

func (d *document) within(value []byte, at place) {
	if scan.Begins(value, '{') {
		d.read(value, at)
	}
}

func (d *document) each(list []byte, at place) {
	if scan.Begins(list, '[') {
		for m := range scan.Members(list) {
			d.within(m.Value, at)
		}
	}
}

func (d *document) readField(name, value []byte, at place) {
	top := at <= inList
	switch string(name) {
	case "id", "model", "created": // the commonest, which say nothing
		return
	case "error", "errors", "error_code":
		d.failed = d.failed || at != inResponse && filled(value, 0)
		d.explained = d.explained || filled(value, 0)
	case "Error", "blockReason":
		d.failed = d.failed || filled(value, 0)
	case "type", "object":
		if top {
			d.readType(scan.Unquoted(value))
		}
	case "choices", "candidates":
		if at < inDelta {
			d.dialect, d.listed = max(d.dialect, ofChoices), d.listed || at == inList
			d.each(value, inChoice)
		}
	case "response", "Response":
		if top {
			d.within(value, inResponse)
		}
	case "delta", "messageStop", "promptFeedback", "metadata", "meta", "message":
		if d.said = d.said || top && string(name) == "message" && says(value); at <= inResponse {
			d.readNews(name, value)
		}
	case "results", "outputs":
		if top && scan.Begins(value, '[') {
			for result := range scan.Members(value) {
				d.finish(field(result.Value, "completionReason"))
			}
		}
	case "output":
		d.each(value, inOutput)
	case "incomplete_details":
		d.finish(field(value, "reason"))
	case "done":
		if top {
			d.dialect, d.final = ofDone, d.final || string(value) == "true"
		}
	case "success":
		d.failed = d.failed || at == atTop && string(value) == "false"
	case "base_resp":
		d.failed = d.failed || filled(field(value, "status_code"), 0)
	case "msg":
		d.said = d.said || top && says(value)
	case "code", "status", "status_code", "statusCode":
		d.statusFailed = d.statusFailed || at <= inResponse && string(value) == `"failed"`
		d.coded = d.coded || top && failureCode(string(name) == "code", scan.Unquoted(value))
	default:
		if top && bytes.HasPrefix(name, []byte("x_")) { // a vendor's own fields
			d.within(value, inDelta)
		}
		if top && bytes.HasSuffix(name, []byte("guardrailAction")) && string(value) == `"INTERVENED"` {
			d.stopped = Declined
		}
		d.failed = d.failed || at == atTop && namesException(name)
		d.counts.readField(name, value)
	}
	d.answered = d.answered || top && len(value) > len(`{"":0}`) && (value[0] == '{' || value[0] == '[')
}

// readNews reads an object that may hold usage. Some may also hold an error or a
// stop reason, and the others hold the model's or the caller's own fields.
func (d *document) readNews(name, value []byte) {
	switch string(name) {
	case "metadata", "message":
		d.counts.readField([]byte("usage"), field(value, "usage"))
	case "meta":
		d.counts.readField([]byte("usage"), value)
	default:
		d.within(value, inDelta)
	}
}

func (d *document) readType(kind []byte) {
	switch string(kind) {
	case "error":
		d.failed = true
	case "response.failed":
		d.failed, d.typedFailure = true, true
	case "response.refusal.delta", "response.refusal.done":
		d.stopped = Declined
	case "response.completed", "response.incomplete", "response.done", "message_stop", "message-end":
		d.dialect, d.final = ofTypes, true
	default:
		d.ping, d.output = d.ping || eventKind(kind) == "ping", d.output || bytes.HasSuffix(kind, []byte("_delta"))
		d.run = d.run || string(kind) == "response" || string(kind) == "thread.run"
		if slices.ContainsFunc(typedEvents, func(prefix string) bool { return bytes.HasPrefix(kind, []byte(prefix)) }) {
			d.dialect = ofTypes
		}
	}
}

func (d *document) readChoice(name, value []byte) {
	switch string(name) {
	case "index":
		d.index, _ = count(value)
	case "error":
		d.failed = d.failed || filled(value, 0)
	case "native_finish_reason":
		d.finish(value)
	case "message", "delta":
		d.within(value, inMessage)
	case "usage":
		d.counts.readField(name, value)
	}
}

func (d *document) readOutput(name, value []byte, at place) {
	if string(name) == "type" && string(value) == `"refusal"` {
		d.stopped = Declined
	} else if string(name) == "content" && at == inOutput {
		d.each(value, inPart)
	}
}

// finish notes a finish reason that is no good end. A refusal outranks a fault.
func (d *document) finish(reason []byte) {
	if filled(reason, 0) {
		d.stopped = max(d.stopped, stopCause(string(scan.Unquoted(reason[:min(len(reason), 64)]))))
	}
}

// field returns the value of an object's field, or nil.
func field(object []byte, name string) []byte {
	if scan.Begins(object, '{') {
		for m := range scan.Members(object) {
			if string(scan.Unquoted(m.Name)) == name {
				return m.Value
			}
		}
	}
	return nil
}

// namesException reports whether a field is named for the error that it holds.
func namesException(name []byte) bool {
	return len(scan.Unquoted(name)) < 62 && bytes.HasSuffix(scan.Unquoted(name), []byte("Exception"))
}

// failureCode reports whether a status, or a code, is that of a failure.
func failureCode(isCode bool, text []byte) bool {
	n, isNumber := count(text)
	if isCode {
		return filled(text, 0) && (!isNumber || text[0] != '2')
	}
	return n >= 400 && n < 600 || string(text) == "error" || string(text) == "failed"
}

func says(value []byte) bool { return scan.Begins(value, '"') && filled(value, 0) }

// filled reports whether value holds anything but zero values and words for success.
func filled(value []byte, depth int) bool {
	if depth < 2 && (scan.Begins(value, '{') || scan.Begins(value, '[')) {
		for m := range scan.Members(value) {
			if filled(m.Value, depth+1) {
				return true
			}
		}
		return false
	}
	text := scan.Unquoted(value[:min(len(value), 64)])
	return !bytes.HasSuffix(text, []byte("_UNSPECIFIED")) &&
		!slices.ContainsFunc(noError, func(word string) bool { return len(word) == len(text) && bytes.EqualFold(text, []byte(word)) })
}
