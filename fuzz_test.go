package laneres_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func FuzzCheckReply(f *testing.F) {
	for _, body := range successes {
		f.Add(200, "", []byte(body))
	}
	for message := range figureCases {
		f.Add(400, "1.5", []byte(errorBody(errorBody(message))))
	}
	f.Add(429, "Wed, 02 Jan 2030 12:01:30 GMT", []byte("event: error\ndata: try again in 1m2s, at https://u:p@h.example/?key=a1b2c3"))
	f.Fuzz(func(t *testing.T, status int, after string, body []byte) {
		original := bytes.Clone(body)
		err := CheckReply(status, map[string][]string{"Retry-After": {after}, "Date": {"Wed, 02 Jan 2030 12:00:00 GMT"}}, body)
		Equal(t, "the body is untouched", bytes.Equal(body, original), true)
		if err == nil {
			Equal(t, "the status of a success", status/100, 2)
			return
		}
		got := ErrorAs[*Failure](t, err)
		if got.Cause < Unreachable || got.Cause > Invalid || got.RetryAfter < 0 || got.RetryAfter > 24*time.Hour ||
			got.Input < 0 || got.Window < 0 || got.Cause != TooLarge && got.Input+got.Window > 0 ||
			len(got.Detail()) > 520 || !OneLine(got.Detail()) {
			t.Errorf("got %#v, with detail %q", got, got.Detail())
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`[{"id":"a","cost":"free","local":true,"window":9,"reserve":1}]`))
	f.Add([]byte("\uFEFF[{\"id\":\"b\\\"\",\"Cost\":\"PAID\",\"window\":9,\"reserve\":1,\"credential\":\"k\",\"roles\":[\"chat\"],\"weight\":2,\n" +
		`"features":["eu"],"quality":1,"price":{"input":1.5,"output":2},"meta":{"model":"m"},"name":"n"}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Parse(data)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				Equal(t, line, strings.HasPrefix(line, "laneres: ") && OneLine(line), true)
			}
			return
		}
		var lanes []Declaration // what it accepts, it reads as encoding/json does
		Equal(t, "decode", json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &lanes), nil)
		Equal(t, "lanes", describe(r), describe(resolverOf(lanes...)))
	})
}

func FuzzConsent(f *testing.F) {
	for _, c := range consentAxis {
		f.Add(c.value.String(), int64(len(c.value.String()))<<30)
	}
	r := resolverOf(with(hosted, func(d *Declaration) { d.Credential = "" }))
	f.Fuzz(func(t *testing.T, text string, seconds int64) {
		c, err := consentOf(text)
		if _, refusal := r.Resolve(background, Request{Consent: c}); err != nil && !errors.Is(refusal, NoConsent) {
			t.Errorf("%q does not parse, and leaves %v", text, c)
		}
		for _, c := range []Consent{c, GrantedFor(text).Until(time.Unix(seconds, seconds%1e9))} {
			Equal(t, "stored and read", Must(consentOf(c.String())), c)
		}
	})
}
