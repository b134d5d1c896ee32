package reply

import (
	"bytes"
	"io"
)

// Peek checks the first MiB of a reply with an error status, and returns a body
// that reads as the given one would have.
func Peek(status int, header map[string][]string, body io.ReadCloser) (*Error, io.ReadCloser) {
	head, err := io.ReadAll(io.LimitReader(body, 1<<20))
	rest, text := io.Reader(body), head
	if err != nil {
		rest = failedReader{err}
	}
	if encoded(header) {
		text = nil
	}
	return Check(status, header, text), struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), rest), body}
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
