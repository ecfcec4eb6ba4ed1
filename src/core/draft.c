#include "core/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "core/files.h"

_Static_assert(TL_PATH_BYTES >= PATH_MAX, "realpath fills the target");

static int refuse(const tl_draft* draft, int problem) {
  return tl_fail("cannot write %s: %s", draft->target, strerror(problem));
}

// Returns the descriptor, or -1 with errno set. A name that a killed process left behind is passed over.
static int create_beside_target(tl_draft* draft) {
  const char* slash = strrchr(draft->target, '/');
  const int folder_length = slash ? (int)(slash + 1 - draft->target) : 0;
  for (int attempt = 0;; attempt++) {
    if (snprintf(draft->path, sizeof draft->path, "%.*s.tilua-%d-%d.tmp", folder_length, draft->target, getpid(),
                 attempt) >= TL_PATH_BYTES) {
      return errno = ENAMETOOLONG, -1;
    }
    const int file = open(draft->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0 || errno != EEXIST) return file;
  }
}

int tl_draft_open(tl_draft* draft, const char* target) {
  draft->path[0] = '\0';
  if (!realpath(target, draft->target) && snprintf(draft->target, TL_PATH_BYTES, "%s", target) >= TL_PATH_BYTES) {
    return tl_fail("the path is too long");
  }
  struct stat old;
  const bool exists = stat(draft->target, &old) == 0;
  if (exists && access(draft->target, W_OK) != 0) return refuse(draft, errno);
  const bool direct = exists && !S_ISREG(old.st_mode);
  draft->file = direct ? open(draft->target, O_WRONLY | O_CLOEXEC) : create_beside_target(draft);
  if (draft->file < 0) return refuse(draft, errno);
  if (exists && !direct) (void)fchmod(draft->file, old.st_mode & 0777);  // Some file systems have no permissions.
  return 0;
}

int tl_draft_write(tl_draft* draft, const void* data, int64_t bytes) {
  const int problem = tl_write_all(draft->file, data, bytes);
  return problem ? refuse(draft, problem) : 0;
}

int tl_draft_commit(tl_draft* draft) {
  if (!draft->path[0]) return 0;
  if (fsync(draft->file) != 0 || rename(draft->path, draft->target) != 0) return refuse(draft, errno);
  draft->path[0] = '\0';
  return 0;
}

void tl_draft_close(tl_draft* draft) {
  close(draft->file);
  if (draft->path[0]) unlink(draft->path);
}
