package laneres

import (
	"strings"

	"example.com/laneres/internal/lanefile"
)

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
		if lanes = append(lanes, declarationOf(lane)); len(lanes) > maxLanes {
			break
		}
	}
	if err := checkCount(len(lanes)); err != nil {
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
