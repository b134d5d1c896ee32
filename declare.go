package laneres

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/laneres/internal/lanefile"
	"example.com/laneres/internal/limit"
	"example.com/laneres/internal/safe"
	"example.com/laneres/internal/secret"
)

const maxWindow = 1 << 30

// faultsOf returns everything that is wrong with the declarations.
func faultsOf(lanes []Declaration) (faults []lanefile.Fault) {
	ids, vectors := make(map[ID]bool, len(lanes)), map[Role]string{}
	for i := range lanes {
		d := &lanes[i]
		report := func(field, problem string) {
			faults = append(faults, lanefile.Fault{Lane: i, Field: field, Problem: problem})
		}
		if d.ID == "" {
			report("id", "is missing")
		} else if ids[d.ID] {
			report("id", lanefile.RepeatedID)
		}
		ids[d.ID] = true
		d.checkNumbers(report)
		d.checkEmbedding(vectors, report)
		d.checkForKeys(report)
	}
	return faults
}

func (d *Declaration) checkNumbers(report func(field, problem string)) {
	if !costs.Valid(d.Cost) {
		report("cost", `must be "free" or "paid"`)
	}
	if d.Window < 2 || d.Window > maxWindow {
		report("window", fmt.Sprintf("is %d; it must be from 2 to %d", d.Window, maxWindow))
	}
	if d.Embedding == "" && (d.Reserve < 1 || d.Window > 0 && d.Reserve >= d.Window) {
		report("reserve", fmt.Sprintf("is %d; it must be at least 1 and less than the window", d.Reserve))
	}
	for i, n := range []int{d.MaxInput, d.Quality, d.Weight, d.RPM, d.TPM, d.Parallel} {
		if n < 0 {
			report([]string{"max_input", "quality", "weight", "rpm", "tpm", "parallel"}[i], "must not be negative")
		}
	}
	for i, price := range []float64{d.Price.Input, d.Price.Output, d.Price.CachedInput, d.Price.CacheWrite} {
		if !limit.ValidAmount(price) {
			report("price."+[]string{"input", "output", "cached_input", "cache_write"}[i], "must be finite and not negative")
		}
	}
}

// checkEmbedding keeps each role to one kind of vector, since a failover between
// two would corrupt an index in silence.
func (d *Declaration) checkEmbedding(vectors map[Role]string, report func(field, problem string)) {
	if d.Embedding == "" {
		return
	}
	if d.Reserve != 0 {
		report("reserve", "must be left out of an embedding lane, which has no reply to reserve for")
	}
	roles := d.roles()
	if len(roles) == 0 {
		report("roles", "must be listed for an embedding lane")
	}
	for _, role := range slices.Sorted(maps.Keys(roles)) {
		if vectors[role] = cmp.Or(vectors[role], d.Embedding); vectors[role] != d.Embedding {
			report("embedding", fmt.Sprintf("is %s, but an earlier lane makes %s for role %s; give each kind of vector its own role",
				safe.Quote(d.Embedding), safe.Quote(vectors[role]), safe.Quote(string(role))))
			return
		}
	}
}

func (d *Declaration) checkForKeys(report func(field, problem string)) {
	check := func(field string, held bool) {
		if held {
			report(field, lanefile.PastedKey)
		}
	}
	check("id", secret.In(string(d.ID)))
	check("embedding", secret.In(d.Embedding))
	check("name", secret.In(d.Name))
	check("roles", slices.ContainsFunc(d.Roles, func(r Role) bool { return secret.In(string(r)) }))
	check("features", slices.ContainsFunc(d.Features, func(f Feature) bool { return secret.In(string(f)) }))

	check("credential", secret.In(string(d.Credential)) || secret.Unprefixed(string(d.Credential)))

	var pasted []string
	for name, value := range d.Meta {
		if secret.In(name + "=" + value) {
			pasted = append(pasted, name)
		}
	}
	slices.Sort(pasted)
	for _, name := range pasted {
		report("meta."+safe.Shown(name), lanefile.PastedKey)
	}
}

// specOf copies a valid declaration, sharing no storage with it.
func specOf(d *Declaration) *spec {
	meta := maps.Clone(d.Meta)
	return &spec{
		id: d.ID, name: cmp.Or(d.Name, string(d.ID)), cost: d.Cost, local: d.Local,
		window: d.Window, reserve: d.Reserve, credential: cmp.Or(CredentialID(strings.TrimSpace(string(d.Credential))), d.Credential),
		quality: d.Quality, weight: d.Weight, price: d.Price,
		maxPayload: min(cmp.Or(d.MaxInput, d.Window), cmp.Or(d.TPM, d.Window)),
		limits:     limit.Limits{RPM: d.RPM, TPM: d.TPM, Parallel: d.Parallel},
		hash:       limit.Hash(string(d.ID)),
		meta:       func(key string) string { return meta[key] },
		roles:      d.roles(), features: lanefile.WordSet(d.Features),
	}
}

// roles returns the roles as they are matched. None is every role.
func (d *Declaration) roles() map[Role]bool {
	if roles := lanefile.WordSet(d.Roles); !roles["*"] {
		return roles
	}
	return nil
}

// Parse returns a Resolver for a lanes file: a JSON array of [Declaration]
// values, in UTF-8, of at most 16 MiB. It takes comments, trailing commas and
// numbers such as "128k". Besides what [New] refuses, it refuses unknown and
// repeated fields. It reports up to a thousand faults, each with its line.
func Parse(data []byte) (*Resolver, error) {
	file, err := lanefile.Open(data)
	if err != nil {
		return nil, err
	}
	var lanes []Declaration
	for lane := range file.Lanes() {
		if lanes = append(lanes, declarationOf(lane)); len(lanes) > lanefile.MaxLanes {
			break
		}
	}
	if err := lanefile.CheckCount(len(lanes)); err != nil {
		return nil, err
	}
	return build(lanes, file.Faults(faultsOf(lanes)))
}

func declarationOf(o *lanefile.Object) (d Declaration) {
	d.ID, d.Name = ID(o.Text("id")), o.Text("name")
	o.Read("cost", `"free" or "paid"`, func(text string, _ bool) bool { return d.Cost.UnmarshalText([]byte(strings.TrimSpace(text))) == nil })
	d.Local = o.Bool("local")
	d.Window, d.Reserve, d.MaxInput = o.Whole("window"), o.Whole("reserve"), o.Whole("max_input")
	d.Embedding, d.Credential = o.Text("embedding"), CredentialID(o.Text("credential"))
	d.Roles, d.Features = lanefile.Words[Role](o, "roles"), lanefile.Words[Feature](o, "features")
	d.Quality = o.Whole("quality")
	price := o.Object("price")
	d.Price = Price{price.Amount("input"), price.Amount("output"), price.Amount("cached_input"), price.Amount("cache_write")}
	price.Done()
	d.Weight, d.RPM, d.TPM, d.Parallel = o.Whole("weight"), o.Whole("rpm"), o.Whole("tpm"), o.Whole("parallel")
	d.Meta = o.Map("meta")
	o.Done()
	return d
}
