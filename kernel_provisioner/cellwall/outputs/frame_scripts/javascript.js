"use strict";
room.hear = message => {
    if (message.type === 'draw') {
        Function('element', message.content)(room.add('div'));
    }
};
