package laneres_test

import (
	"encoding"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func consentOf(text string) (c Consent, err error) {
	c = Granted()
	err = c.UnmarshalText([]byte(text))
	return c, err
}

// Every later version must still read testdata/consent.txt.
func TestConsentReadsItsFixture(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(string(Must(os.ReadFile("testdata/consent.txt")))), "\n")
	want := []Consent{
		{}, LocalOnly(), Granted(), GrantedFor("book"), GrantedFor(""), GrantedFor("a \"quoted\" until\nscope, 日本語"),
		Granted().Until(noon), Granted().Until(time.Time{}), GrantedFor("book").Until(noon.Add(1)),
	}
	Equal(t, "forms", len(lines), len(want))
	for i, line := range lines {
		Equal(t, line, Must(consentOf(line)), want[i])
		Equal(t, "as an editor saves it", Must(consentOf("\uFEFF"+line+"\r\n")), want[i])
		Equal(t, "text", string(Must(want[i].MarshalText())), strings.TrimSpace(line))
	}
	Equal(t, "other case and zone", Must(consentOf(`GRANTED For "Book" until 2030-01-02t13:00:00+01:00`)), GrantedFor("Book").Until(noon))
}

func TestBadConsentTextLeavesNoGrant(t *testing.T) {
	for _, text := range []string{
		"", "yes", "not granted", "granted!", "granted for book", "granted for 'b'", `granted for "book`, `granted for "book" or so`,
		"granted until", "granted until tomorrow", "granted until 2030-01-02", "granted until 2030-01-02T12:00:00Z x",
		"local-only until 2030-01-02T12:00:00Z", "unasked yet", "granted\nlocal-only",
	} {
		c, err := consentOf(text)
		wantError(t, err, "is not a consent")
		Equal(t, text, c, Consent{})
	}
}

func TestUntilOnlyShortensAGrant(t *testing.T) {
	short := Granted().Until(noon)
	Equal(t, "later", short.Until(noon.Add(time.Hour)), short)
	Equal(t, "earlier", Granted().Until(noon.Add(time.Hour)).Until(noon), short)
	Equal(t, "local-only", LocalOnly().Until(noon), LocalOnly())
	Equal(t, "unasked", Consent{}.Until(noon), Consent{})
	for _, end := range []time.Time{time.Now(), noon.AddDate(9000, 0, 0), noon.AddDate(-9000, 0, 0)} {
		c := Granted().Until(end)
		Equal(t, "stored and read", Must(consentOf(c.String())), c)
	}

	r, req := resolverOf(hosted), authorized()
	req.Consent = Granted().Until(time.Time{})
	_, err := r.Resolve(background, req)
	wantIs(t, err, ConsentExpired)
	req.Consent = GrantedFor("")
	_, err = r.Resolve(background, req)
	wantIs(t, err, OutOfScope)
}

func checkEnum[T interface {
	~uint8
	fmt.Stringer
	encoding.TextMarshaler
}, P interface {
	*T
	encoding.TextUnmarshaler
}](t *testing.T, first T, names string) {
	t.Helper()
	v := first
	for name := range strings.FieldsSeq(names) {
		var read T
		Equal(t, name, P(&read).UnmarshalText([]byte(strings.ToUpper(name))), nil)
		Equal(t, name, read, v)
		Equal(t, "String", v.String(), name)
		Equal(t, "text", string(Must(v.MarshalText())), name)
		v++
	}
	_, err := v.MarshalText()
	wantError(t, err, "unknown")
	WantText(t, v.String(), fmt.Sprintf("(%d)", uint8(v)))
	wantError(t, P(&v).UnmarshalText(nil), strings.Fields(names)[1])
}

func TestEnumText(t *testing.T) {
	checkEnum(t, Free, "free paid")
	checkEnum(t, Open, "open bounded")
	checkEnum(t, CredentialAbsent, "absent unverified authorized refused")
	checkEnum(t, Gate(0), "none configured permitted credentialed constructible healthy")
	checkEnum(t, Reason(0), `none not-configured wrong-role missing-feature below-quality does-not-fit kept-local no-consent
		out-of-scope consent-expired against-policy key-missing key-unverified key-refused key-store-failed no-client
		unhealthy overflowed demoted`)
	checkEnum(t, Remedy(0), `none configure shorten lift-local-only grant-consent change-policy use-local store-key
		unlock-key repair add-credit replace-key wait`)
	checkEnum(t, Cause(0), `none unreachable overloaded too-slow rate-limited out-of-quota unauthorized model-missing
		too-large declined invalid`)
	checkEnum(t, Outcome(0), "none succeeded failed interrupted abandoned")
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
