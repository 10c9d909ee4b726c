// Package other embeds locks under names that its users cannot spell.
package other

import "sync"

type guarded struct{ sync.RWMutex }

type Table struct{ guarded }
