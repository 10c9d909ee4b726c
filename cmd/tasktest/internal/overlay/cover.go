package overlay

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// ToolFlag begins the arguments with which the go command has the tasktest command call RunTool.
const ToolFlag = "-tasktest.tool"

// RunTool is for the go command's -toolexec, when it measures coverage. The cover tool reads the original
// files and not the overlay, so the calls of sync/atomic are changed in what it writes.
func RunTool(tool string, args []string) error {
	isCover := strings.TrimSuffix(filepath.Base(tool), ".exe") == "cover"
	if isCover && len(args) > 0 && strings.HasPrefix(args[len(args)-1], filepath.Join(os.Getenv("GOROOT"), "src")+string(filepath.Separator)) {
		return errors.New("-coverpkg must leave out the standard library, since tasktest patches that")
	}
	cmd := exec.Command(tool, args...) //nolint:gosec // as the go command would
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	i := slices.Index(args, "-outfilelist")
	if err != nil || i < 0 || !isCover {
		return err
	}
	list, err := os.ReadFile(args[i+1])
	if err != nil {
		return err
	}
	for name := range strings.Lines(string(list)) {
		name = strings.TrimRight(name, "\n")
		if text := withAtomicWrappers(name); text != nil {
			if err := os.WriteFile(name, text, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}
