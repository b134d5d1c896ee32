package laneres_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"reflect"
	"testing"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func TestSealedTypesShareNoLayoutAndExportNoField(t *testing.T) {
	sealed := []reflect.Type{
		reflect.TypeFor[Budget](), reflect.TypeFor[Decision](), reflect.TypeFor[Lane](), reflect.TypeFor[Consent](),
		reflect.TypeFor[Health](), reflect.TypeFor[Call](), reflect.TypeFor[Board](), reflect.TypeFor[Resolver](),
	}
	for _, a := range sealed {
		for _, field := range reflect.VisibleFields(a) {
			Equal(t, fmt.Sprint(a, ".", field.Name, " is exported"), field.IsExported(), false)
		}
		for _, b := range sealed {
			Equal(t, fmt.Sprint(a, " converts to ", b), a.ConvertibleTo(b), a == b)
		}
	}
}

func TestSealedValuesDoNotDecode(t *testing.T) {
	decision := Must(resolverOf(local).Resolve(background, Request{}))
	var budget Budget
	for _, text := range []string{string(Must(json.Marshal(decision))), string(Must(json.Marshal(decision.Budget()))), `{}`, `null`, `"local"`} {
		wantError(t, json.Unmarshal([]byte(text), &budget), "cannot be decoded")
		wantError(t, json.Unmarshal([]byte(text), new(Decision)), "cannot be decoded")
		wantError(t, json.Unmarshal([]byte(text), new(Lane)), "cannot be decoded")
	}
	var wire bytes.Buffer
	Equal(t, "gob", gob.NewEncoder(&wire).Encode(struct{ Payload int }{9}), nil)
	wantError(t, gob.NewDecoder(&wire).Decode(&budget), "gob")
	var wrapped struct{ Budget Budget }
	Equal(t, "xml", xml.Unmarshal([]byte("<x><Budget><payload>9</payload></Budget></x>"), &wrapped), nil)
	Equal(t, "budget from xml", wrapped.Budget, Budget{})
	Equal(t, "budget", budget, Budget{})
}

func TestZeroValuesGrantNothing(t *testing.T) {
	wantError(t, Budget{}.Admit("", 0), "zero Budget")
	Equal(t, "Fits", Budget{}.Fits(0), false)
	Equal(t, "decision", Decision{}.String(), "no decision")
	_, narrowed := Decision{}.Narrow(overflow(200, 100), 150)
	Equal(t, "narrowed", narrowed, false)
	new(Call).Commit()
	wantError(t, new(Call).Spend(0), "Spend")
	_, err := resolverOf(hosted).Resolve(background, Request{})
	wantIs(t, err, NoConsent)
}

func TestNoStorageIsShared(t *testing.T) {
	lanes := []Declaration{with(hosted, func(d *Declaration) {
		d.Roles, d.Features, d.Meta = []Role{"chat"}, []Feature{"eu"}, map[string]string{"model": "m"}
	}), local}
	ids := []ID{"hosted", "local"}
	r, req := resolverOf(lanes...), Request{Role: "chat", Configured: Only(ids...)}
	lanes[0].Roles[0], lanes[0].Features[0], lanes[0].Meta["model"], lanes[1].Window, ids[1] = "x", "x", "x", 9, "x"
	r.Lanes()[0] = Lane{}

	d := Must(r.Resolve(background, req))
	*d.Skipped()[0] = Refusal{}
	Equal(t, "skipped", summary(d.Skipped()), "hosted:no-consent")
	Equal(t, "window", d.Budget().Window(), 4096)
	Equal(t, "feature", r.Lanes()[0].Has("eu"), true)
	Equal(t, "meta", r.Lanes()[0].Meta("model"), "m")
}
