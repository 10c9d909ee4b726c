package release_test

import (
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoInternalPackageShowsInGoDoc(t *testing.T) {
	goTool := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", append([]string{"-C", "../../.."}, args...)...) //nolint:gosec // the test's own arguments
		output, err := cmd.Output()
		require.NoError(t, err, args)
		return string(output)
	}
	var internal, public []string
	for pkg := range strings.FieldsSeq(goTool("list", "./...")) {
		if strings.Contains(pkg, "/internal/") {
			internal = append(internal, path.Base(pkg))
		} else {
			public = append(public, pkg)
		}
	}
	mention := regexp.MustCompile(`\b(` + strings.Join(internal, "|") + `)\.[A-Z]\w*`)
	for _, pkg := range public {
		assert.Empty(t, mention.FindAllString(goTool("doc", "-all", pkg), -1), pkg)
	}
}
