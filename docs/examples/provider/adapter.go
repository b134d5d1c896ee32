// Package provider calls a lane through the official SDK for its API. Copy it
// together with the example that you start from.
package provider

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"

	"example.com/laneres"
)

// Client turns every way in which a provider can fail into a *laneres.Failure,
// before an SDK can lose the status or the headers. It uses no proxy.
var Client = &http.Client{Transport: adapter{&http.Transport{ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 100}}}

const maxPiece = 32 << 20

type adapter struct{ base http.RoundTripper }

func (a adapter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := a.base.RoundTrip(req)
	if err != nil {
		return nil, laneres.Transport(err)
	}
	if resp.StatusCode/100 != 2 {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxPiece)) // the status counts, even if the body is cut short
		_ = resp.Body.Close()
		return nil, laneres.CheckReply(resp.StatusCode, resp.Header, body)
	}
	events := strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	resp.Body = &checkedBody{Closer: resp.Body, lines: bufio.NewReader(resp.Body), events: events}
	return resp, nil
}

// A checkedBody passes on each event of a stream, or the whole of any other
// body, once it has seen that there is no error in it.
type checkedBody struct {
	io.Closer
	lines  *bufio.Reader
	events bool
	piece  bytes.Buffer
}

func (b *checkedBody) Read(p []byte) (int, error) {
	for done := b.piece.Len() > 0; !done; {
		line, err := b.lines.ReadBytes('\n')
		b.piece.Write(line)
		if err != nil && err != io.EOF {
			return 0, laneres.Transport(err)
		}
		if done = err != nil || b.events && len(bytes.TrimSpace(line)) == 0; done {
			if err := laneres.CheckReply(http.StatusOK, nil, b.piece.Bytes()); err != nil {
				return 0, err
			}
		}
	}
	return b.piece.Read(p) // io.EOF, once nothing is left
}
