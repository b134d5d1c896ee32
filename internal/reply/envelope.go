package reply

import (
	"bytes"
	"slices"

	"example.com/laneres/internal/scan"
)

// mayHoldError rules out nearly every success without parsing it.
func mayHoldError(body []byte) bool {
	for _, sign := range errorSigns {
		for at := 0; ; at++ {
			n := bytes.IndexByte(body[at:], sign.rest[0])
			if n < 0 {
				break
			}
			at += n
			if start := at - len(sign.lead); start >= 0 && body[at-1] == sign.lead[len(sign.lead)-1] &&
				hasPrefix(body[start:], sign.lead) && hasPrefix(body[at:], sign.rest) && !hasPrefix(body[at+len(sign.rest):], `":null`) {
				return true
			}
		}
	}
	return false
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// errorDocument returns the part of body that reports an error: one JSON value,
// event or line of many. In a reply that is no success, that may be all of it.
func errorDocument(body []byte, success bool) (document []byte, found bool) {
	announced := false // by the event's name
	for rest := body; ; {
		if rest = rest[scan.Skip(rest, 0, scan.Space):]; len(rest) == 0 {
			return body, announced || !success
		}
		if scan.Begins(rest, '{') || scan.Begins(rest, '[') {
			end := scan.ValueEnd(rest, 0)
			if announced || reportsError(rest[:end], 0) {
				return rest[:end], true
			}
			rest = rest[end:]
			continue
		}
		if scan.Begins(rest, ',') { // a piece of a streamed array
			rest = rest[1:]
			continue
		}
		field, value, _ := bytes.Cut(rest, []byte(":"))
		value = bytes.TrimLeft(value, " ")
		if string(field) == "data" && scan.Begins(value, '{') || string(field) == "error" && hasPrefix(value, `{"`) {
			announced, rest = announced || string(field) == "error", value
			continue
		}
		value, rest, _ = bytes.Cut(value, []byte("\n"))
		switch string(field) {
		case "event":
			announced = string(bytes.TrimSpace(value)) == "error"
		case "data":
			if announced {
				return value, true
			}
		case "id", "retry", "":
		default: // not a stream
			return body, !success
		}
	}
}

// reportsError reports whether a JSON value says that it is an error, in one of
// the places where a provider would, and a model's output cannot.
func reportsError(value []byte, depth int) bool {
	if depth > 2 || !scan.Begins(value, '{') && !scan.Begins(value, '[') {
		return false
	}
	for m := range scan.Members(value) {
		var reports bool
		switch string(scan.Unquoted(m.Name)) {
		case "error", "errors", "error_code", "blockReason":
			reports = filled(m.Value, 0)
		case "type", "object", "finish_reason":
			reports = slices.Contains(errorTypes, string(scan.Unquoted(m.Value)))
		case "", "choices", "delta", "promptFeedback":
			reports = reportsError(m.Value, depth+1)
		case "success":
			reports = depth == 0 && string(m.Value) == "false"
		case "base_resp":
			reports = hasStatusCode(m.Value)
		default:
			reports = depth == 0 && namesException(m.Name)
		}
		if reports {
			return true
		}
	}
	return false
}

// namesException reports whether a field is named for the error that it holds.
func namesException(name []byte) bool {
	return len(name) < 64 && bytes.HasSuffix(scan.Unquoted(name), []byte("Exception"))
}

// filled reports whether value holds anything but zero values.
func filled(value []byte, depth int) bool {
	if depth < 2 && (scan.Begins(value, '{') || scan.Begins(value, '[')) {
		for m := range scan.Members(value) {
			if filled(m.Value, depth+1) {
				return true
			}
		}
		return false
	}
	return !slices.Contains(noError, string(scan.Unquoted(value[:min(len(value), 32)])))
}

func hasStatusCode(value []byte) bool {
	for m := range scan.Members(value) {
		if string(scan.Unquoted(m.Name)) == "status_code" {
			return filled(m.Value, 0)
		}
	}
	return false
}
