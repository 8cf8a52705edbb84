/*
 * ownfile.c
 *	  Reads small files, and replaces bgverify's own atomically.  Used by every
 *	  process, the postmaster included.
 *
 * durable_rename() and fsync_fname() are not used: they can PANIC, and no
 * failure of bgverify's may stop the server.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "storage/fd.h"

#include "io/fscall.h"
#include "io/ownfile.h"
#include "io/relfile.h"

static void
note_result(BgvReplacement *replacement, bool succeeded)
{
	if (!succeeded && replacement->error == 0)
		replacement->error = errno != 0 ? errno : ENOSPC;
}

void
bgv_replace_begin(BgvReplacement *replacement, const char *path)
{
	replacement->path = path;
	replacement->error = 0;
	snprintf(replacement->temporary, MAXPGPATH, "%s.tmp", path);
	(void) MakePGDirectory(BGV_DIRECTORY);
	replacement->stream = AllocateFile(replacement->temporary, PG_BINARY_W);
	note_result(replacement, replacement->stream != NULL);
}

void
bgv_replace_write(BgvReplacement *replacement, const void *data, size_t length)
{
	if (replacement->error == 0)
		note_result(replacement,
					fwrite(data, 1, length, replacement->stream) == length);
}

int
bgv_replace_end(BgvReplacement *replacement)
{
	int directory;

	if (replacement->stream != NULL)
	{
		note_result(replacement,
					fflush(replacement->stream) == 0 &&
						pg_fsync(fileno(replacement->stream)) == 0);
		note_result(replacement, FreeFile(replacement->stream) == 0);
	}
	if (replacement->error == 0)
		note_result(replacement,
					rename(replacement->temporary, replacement->path) == 0);
	if (replacement->error != 0)
	{
		unlink(replacement->temporary);
		return replacement->error;
	}
	directory = BasicOpenFile(BGV_DIRECTORY, O_RDONLY);
	note_result(replacement, directory >= 0 && pg_fsync(directory) == 0);
	if (directory >= 0)
		close(directory);
	return replacement->error;
}

int
bgv_replace_file(const char *path, const void *data, size_t length)
{
	BgvReplacement replacement;

	bgv_replace_begin(&replacement, path);
	bgv_replace_write(&replacement, data, length);
	return bgv_replace_end(&replacement);
}

typedef struct Reading
{
	const char *path;
	size_t limit;
	StringInfo contents;
	int fd;
	int error;
	bool finished;
} Reading;

/* Reads on until the file ends or the room is full. */
static void
read_some(void *argument)
{
	Reading *reading = argument;
	StringInfo contents = reading->contents;
	ssize_t bytes = 1;

	/* O_NONBLOCK keeps a FIFO at that path from hanging the process. */
	if (reading->fd < 0)
		reading->fd = bgv_fs_open(reading->path, O_RDONLY | O_NONBLOCK);
	while (reading->fd >= 0 && bytes > 0 &&
		   contents->len < contents->maxlen - 1)
	{
		bytes = read(reading->fd, contents->data + contents->len,
					 contents->maxlen - contents->len - 1);
		contents->len += (int) Max(bytes, 0);
	}
	if (reading->fd < 0 || bytes < 0)
		reading->error = errno;
	else if ((size_t) contents->len > reading->limit)
		reading->error = EFBIG;
	reading->finished = reading->error != 0 || bytes == 0;
	if (reading->finished && reading->fd >= 0)
		close(reading->fd);
}

/* Reads a whole file.  One longer than the limit gives EFBIG. */
int
bgv_read_file(const char *path, size_t limit, StringInfo contents)
{
	Reading reading = {path, limit, contents, .fd = -1};

	initStringInfo(contents);
	while (!reading.finished)
	{
		enlargeStringInfo(contents, 1);
		bgv_fs_call(path, read_some, &reading);
	}
	contents->data[contents->len] = '\0';
	return reading.error;
}

/* No copy has the same, and pg_rewind brings in the other node's. */
uint32
bgv_own_directory_identity(void)
{
	BlockNumber blocks;
	uint32 identity;

	(void) MakePGDirectory(BGV_DIRECTORY);
	(void) bgv_stat_file(AT_FDCWD, BGV_DIRECTORY, &blocks, &identity);
	return identity;
}
