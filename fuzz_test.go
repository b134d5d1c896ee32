package laneres_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	. "example.com/laneres"
)

func oneLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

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
		equal(t, "the body is untouched", bytes.Equal(body, original), true)
		if err == nil {
			equal(t, "the status of a success", status/100, 2)
			return
		}
		got := errorAs[*Failure](t, err)
		if got.Cause < Unreachable || got.Cause > Invalid || got.RetryAfter < 0 || got.RetryAfter > 24*time.Hour ||
			got.Input < 0 || got.Window < 0 || got.Cause != TooLarge && got.Input+got.Window > 0 ||
			len(got.Detail()) > 520 || !oneLine(got.Detail()) {
			t.Errorf("got %#v, with detail %q", got, got.Detail())
		}
	})
}

func FuzzFindPlaintext(f *testing.F) {
	f.Add([]byte(ordinaryConfig))
	for _, c := range exposureCases {
		f.Add([]byte(strings.ReplaceAll(c.text, "KEY", madeUpKey("sk-", 24))))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		end := 0
		for _, e := range FindPlaintext("f", content) {
			if e.Offset < end || e.Length < 12 || e.Offset+e.Length > len(content) || !oneLine(e.String()) {
				t.Fatalf("got %#v after offset %d", e, end)
			}
			end = e.Offset + e.Length
			equal(t, "line", e.Line, 1+bytes.Count(content[:e.Offset], []byte("\n")))
			// Whatever is a key to the search is hidden by the masking.
			if key := string(content[e.Offset:end]); len(content) < 400 && strings.Count(string(content), key) == 1 {
				equal(t, "in the name", strings.Contains(e.Name, key), false)
				equal(t, "in a detail", strings.Contains(Ready(string(content)).String(), key), false)
			}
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
				equal(t, line, strings.HasPrefix(line, "laneres: ") && oneLine(line), true)
			}
			return
		}
		var lanes []Declaration // what it accepts, it reads as encoding/json does
		equal(t, "decode", json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &lanes), nil)
		equal(t, "lanes", describe(r), describe(resolverOf(lanes...)))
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
			equal(t, "stored and read", must(consentOf(c.String())), c)
		}
	})
}
