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

#include "io/ownfile.h"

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

/* Reads a whole file.  One longer than the limit gives EFBIG. */
int
bgv_read_file(const char *path, size_t limit, StringInfo contents)
{
	int fd;
	ssize_t bytes;
	int error;

	initStringInfo(contents);

	/* O_NONBLOCK keeps a FIFO at that path from hanging the process. */
	fd = BasicOpenFile(path, O_RDONLY | O_NONBLOCK);
	if (fd < 0)
		return errno;
	do
	{
		enlargeStringInfo(contents, BLCKSZ);
		bytes = read(fd, contents->data + contents->len,
					 contents->maxlen - contents->len - 1);
		contents->len += (int) Max(bytes, 0);
	} while (bytes > 0 && (size_t) contents->len <= limit);
	error = bytes < 0 ? errno : (bytes > 0 ? EFBIG : 0);
	contents->data[contents->len] = '\0';
	close(fd);
	return error;
}
