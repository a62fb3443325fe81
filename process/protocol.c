#include "process/protocol.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

typedef union descriptor_room {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} descriptor_room;

socklen_t token_address(uint64_t token, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "flashstore-%016" PRIx64, token);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

bool message_send(int link, const agent_message *message, int descriptor)
{
    struct iovec body = {(void *)message, sizeof *message};
    struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};
    descriptor_room room = {.bytes = {0}};
    if (descriptor >= 0) {
        room.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&room.header), &descriptor, sizeof descriptor);
        packet.msg_control = &room;
        packet.msg_controllen = sizeof room;
    }
    return sendmsg(link, &packet, MSG_NOSIGNAL) == sizeof *message;
}

bool message_receive(int link, agent_message *message, int *descriptor)
{
    struct iovec body = {message, sizeof *message};
    struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};
    descriptor_room room = {.bytes = {0}};
    if (descriptor) {
        *descriptor = -1;
        packet.msg_control = &room;
        packet.msg_controllen = CMSG_LEN(sizeof(int));
    }
    if (recvmsg(link, &packet, MSG_CMSG_CLOEXEC) != sizeof *message)
        return false;
    if (descriptor && room.header.cmsg_type == SCM_RIGHTS)
        memcpy(descriptor, CMSG_DATA(&room.header), sizeof *descriptor);
    message->text[sizeof message->text - 1] = '\0';
    return true;
}
