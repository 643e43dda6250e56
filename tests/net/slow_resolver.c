/* Preloaded in place of the system's resolver, so that no test asks a real one. Every name is
   unknown, and one that begins with "slow" is so only once a byte can be read from stdin. */
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    char byte;
    (void)service, (void)hints, (void)found;
    if (strncmp(name, "slow", 4) == 0 && read(STDIN_FILENO, &byte, 1) != 1)
        return EAI_FAIL;
    return EAI_NONAME;
}
