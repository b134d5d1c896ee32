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
