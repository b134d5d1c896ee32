package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"example.com/laneres"
)

// readSettings reads the floor, and offers to move any key out of the file.
func (a *assistant) readSettings(ctx context.Context) error {
	for _, lane := range a.lanes.Lanes() {
		a.floor = max(a.floor, lane.Quality())
	}
	content, err := os.ReadFile(a.settingsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	moved := map[laneres.CredentialID]bool{}
	for _, found := range slices.Backward(laneres.FindPlaintext(a.settingsFile, content)) {
		if a.say(found.String(), "."); a.adopt(ctx, found.Name, content[found.Offset:][:found.Length], moved) {
			content = slices.Delete(content, found.Offset, found.Offset+found.Length)
			if err := replaceFile(a.settingsFile, content); err != nil {
				return err
			}
			a.say("The key is now in the keyring, and no longer in the file.")
		}
	}
	settings := struct {
		MinQuality *int `json:"min_quality"`
	}{&a.floor}
	if err = cmp.Or(err, json.Unmarshal(content, &settings)); err != nil {
		return fmt.Errorf("%s: %w", a.settingsFile, err)
	}
	return nil
}

// adopt offers to store a key under the credential that its setting is named for,
// or else under each in turn. It reports whether the key is stored. A key that has
// just been moved has no other copy, so it is never replaced.
func (a *assistant) adopt(ctx context.Context, setting string, key []byte, moved map[laneres.CredentialID]bool) bool {
	var ids []laneres.CredentialID
	for _, lane := range a.lanes.Lanes() {
		if id := lane.Credential(); id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if named := laneres.CredentialID(setting); slices.Contains(ids, named) {
		ids = []laneres.CredentialID{named}
	}
	for _, id := range slices.DeleteFunc(ids, func(id laneres.CredentialID) bool { return moved[id] }) {
		present, err := a.keys.Present(ctx, id)
		if err == nil {
			if a.ask("Shall I move it to the keyring, as ", string(id), "?") != yes ||
				present && a.ask("The keyring has a key of that name. Shall I replace it?") != yes {
				continue
			}
			err = a.keys.store(ctx, id, key)
		}
		if err != nil {
			a.say("I cannot move it: ", err.Error(), ".")
		}
		moved[id] = err == nil
		return err == nil
	}
	return false
}
