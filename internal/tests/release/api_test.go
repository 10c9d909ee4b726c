package release_test

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoInternalPackageShowsInGoDoc(t *testing.T) {
	var internal, public []string
	for pkg := range strings.FieldsSeq(run(t, root, nil, "go", "list", "./...")) {
		if strings.Contains(pkg, "/internal/") {
			internal = append(internal, path.Base(pkg))
		} else {
			public = append(public, pkg)
		}
	}
	mention := regexp.MustCompile(`\b(` + strings.Join(internal, "|") + `)\.[A-Z]\w*`)
	for _, pkg := range public {
		assert.Empty(t, mention.FindAllString(run(t, root, nil, "go", "doc", "-all", pkg), -1), pkg)
	}
}
