package laneres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

// fetch returns the error of getting and reading a loopback URL.
func fetch(ctx context.Context, url string, timeout time.Duration) error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: timeout}
	resp, err := client.Do(Must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
	if err != nil {
		return err
	}
	_, err = io.ReadAll(resp.Body)
	return errors.Join(err, resp.Body.Close())
}

func TestTransportOnRealErrors(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		switch r.URL.Path {
		case "/reset":
			conn, _, _ := control.Hijack()
			_ = errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close())
		case "/short":
			w.Header().Set("Content-Length", "100")
		case "/stall":
			_ = control.Flush()
			fallthrough
		default:
			<-r.Context().Done()
		}
	})
	server, untrusted, gone := httptest.NewServer(handler), httptest.NewUnstartedServer(handler), httptest.NewServer(handler)
	defer server.Close()
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	gone.Close()

	key := MadeUpKey("AIza", 39)
	const brief = 50 * time.Millisecond
	deadline, cancel := context.WithTimeout(background, brief)
	defer cancel()
	for name, c := range map[string]struct {
		err  error
		want Cause
	}{
		"deadline":  {fetch(deadline, server.URL+"/hang?key="+key, 0), TooSlow},
		"timed out": {fetch(background, server.URL+"/hang?key="+key, brief), TooSlow},
		"stalled":   {fetch(background, server.URL+"/stall", brief), TooSlow},
		"refused":   {fetch(background, gone.URL+"?key="+key, 0), Unreachable},
		"reset":     {fetch(background, server.URL+"/reset?key="+key, 0), Unreachable},
		"cut short": {fetch(background, server.URL+"/short", 0), Unreachable},
		"untrusted": {fetch(background, untrusted.URL+"?key="+key, 0), Unreachable},
	} {
		f := ErrorAs[*Failure](t, Transport(c.err))
		Equal(t, name, f.Cause, c.want)
		Equal(t, name+": Unwrap", errors.Unwrap(f), c.err)
		wantNoKey(t, everyRendering(f)+f.Detail(), key)
	}
}

func TestTransportKeepsWhatIsKnown(t *testing.T) {
	Equal(t, "nil", Transport(nil), nil)
	reply := CheckReply(429, map[string][]string{"Retry-After": {"3"}}, []byte("slow down"))
	Equal(t, "a failure", Transport(reply), reply)
	Equal(t, "a bare cause", ErrorAs[*Failure](t, Transport(Declined)).Cause, Declined)

	wrapped := ErrorAs[*Failure](t, Transport(errors.Join(errOwn, fmt.Errorf("sdk: %w", reply))))
	Equal(t, "wrapped", wrapped.Error()+wrapped.Detail(), reply.Error()+"slow down")
	wantIs(t, wrapped, errOwn)

	refusal := errorOf(resolverOf(hosted).Resolve(background, Request{}))
	Equal(t, "a refusal", Transport(refusal), refusal)
	for _, empty := range []error{Cause(0), Cause(99), &Failure{}, (*Failure)(nil), (*Refusal)(nil)} {
		f := ErrorAs[*Failure](t, Transport(empty))
		Equal(t, f.Detail(), f.Cause, Unreachable)
		Equal(t, "matches another cause", errors.Is(f, Invalid), false)
	}
}

func TestTransportReturnsAFailureItself(t *testing.T) {
	f := limited(1)
	Equal(t, "failure", Transport(f), error(f))
	Equal(t, "a bare cause has no detail", ErrorAs[*Failure](t, Transport(RateLimited)).Detail(), "")
}

func TestAReplyWithNoMessageTakesItsDetailFromItsWrapping(t *testing.T) {
	wrapped := fmt.Errorf("listing models: %w", CheckReply(503, nil, nil))
	receipt, _ := rigOf("a").serve(script{"a": {wrapped}}.callback())
	WantText(t, receipt.Attempts[0].Failure.Detail(), "listing models")
}
