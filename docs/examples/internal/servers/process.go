// Package servers starts real programs on loopback, for the examples' tests.
package servers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

var installs = map[string]string{
	"llama-server":         "conda-forge's llama.cpp",
	"ollama":               "conda-forge's ollama",
	"valkey-server":        "conda-forge's valkey-server",
	"dbus-daemon":          "Debian's dbus-daemon",
	"gnome-keyring-daemon": "Debian's gnome-keyring",
}

// A Process is a program in a home and a process group of its own. It gets none
// of the test's environment but PATH, and ends with the test.
type Process struct {
	*exec.Cmd
	t   *testing.T
	log string
}

// Command prepares a program, or skips the test if it is not installed.
func Command(t *testing.T, program string, args ...string) *Process {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("%s is not on PATH: install %s, or run .ci/examples", program, installs[program])
	}
	home := t.TempDir()
	p := &Process{exec.Command(program, args...), t, filepath.Join(home, "log")}
	p.Dir, p.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return p
}

// Launch starts the program, and waits until it is ready.
func (p *Process) Launch(ready func() bool) *Process {
	p.t.Helper()
	log, err := os.Create(p.log)
	Check(p.t, err)
	p.Stdout, p.Stderr = log, log
	Check(p.t, p.Start())
	Check(p.t, log.Close())
	p.t.Cleanup(func() {
		if p.Kill(); p.t.Failed() {
			text := p.Log()
			p.t.Logf("%s ended with:\n%s", p.Path, text[max(0, len(text)-1500):])
		}
	})
	Eventually(p.t, p.Path+" is ready", ready)
	return p
}

// Kill ends the program and its children at once.
func (p *Process) Kill() {
	if p.ProcessState == nil {
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL)
		_ = p.Wait()
	}
}

// Freeze stops the program, and leaves its connections open.
func (p *Process) Freeze() { Check(p.t, p.Process.Signal(syscall.SIGSTOP)) }

// Log returns what the program has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.log)
	Check(p.t, err)
	return string(text)
}

// Build compiles one of this module's commands, and returns its path.
func Build(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if out, err := exec.Command("go", "build", "-o", path, "example.com/laneres/docs/examples/"+name).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}

// FreeAddr returns a loopback address on which nothing listens.
func FreeAddr(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	Check(t, l.Close())
	return l.Addr().String()
}

func port(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

// Listening returns a test of whether addr takes connections.
func Listening(addr string) func() bool {
	return func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	}
}

// Eventually waits for a condition.
func Eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Want fails the test unless got, as fmt prints it, holds want.
func Want[T any](t *testing.T, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Errorf("%q is missing from: %.2000s", want, text)
	}
}
